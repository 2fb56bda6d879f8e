/* Which ranks ought to take equally long over a step. */
#pragma once

#include "merger/alignment.h"

/* Ranks that are connected form a circle. In a pipeline each stage of it is a circle too. */
enum circle_kind {
    CIRCLE_OF_STAGE,
    CIRCLE_OF_JOB,
    CIRCLE_KIND_COUNT
};

struct circles {
    VEC(int_vec) members; /* slots, in order */
    int *of_rank;
};

struct peers {
    bool is_pipeline; /* if not, both kinds are the same */
    struct circles circles[CIRCLE_KIND_COUNT];
};

void peers_find(struct peers *peers, const struct alignment *alignment);
void peers_free(struct peers *peers);

static inline const int_vec *peers_circle(const struct peers *peers, enum circle_kind kind,
                                          int rank_index)
{
    return &peers->circles[kind].members.items[peers->circles[kind].of_rank[rank_index]];
}

/* Enough of the rank's circle to give a median, without itself and those left out, which are by
 * slot. The caller frees it. */
int_vec peers_sample(const struct peers *peers, enum circle_kind kind, int rank_index,
                     const bool *left_out);
