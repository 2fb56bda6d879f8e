/* Which ranks ought to take equally long over a step. */
#pragma once

#include "merger/alignment.h"

/* Ranks that are connected form a circle. In a pipeline each stage of it is a circle too. */
enum peer_scope {
    PEERS_IN_STAGE,
    PEERS_IN_JOB,
    PEER_SCOPE_COUNT
};

struct peer_groups {
    VEC(int_vec) members; /* slots, in order */
    int *of_rank;
};

struct peers {
    bool is_pipeline; /* if not, both kinds are the same */
    struct peer_groups groups[PEER_SCOPE_COUNT];
};

void peers_find(struct peers *peers, const struct alignment *alignment);
void peers_free(struct peers *peers);

static inline const int_vec *peers_group(const struct peers *peers, enum peer_scope scope,
                                         int rank_index)
{
    return &peers->groups[scope].members.items[peers->groups[scope].of_rank[rank_index]];
}

/* Enough of the rank's circle to give a median, without itself and those left out, which are by
 * slot. The caller frees it. */
int_vec peers_sample(const struct peers *peers, enum peer_scope scope, int rank_index,
                     const bool *left_out);
