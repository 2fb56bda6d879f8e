/* Peer groups: the ranks that ought to take equally long over a step. */
#pragma once

#include "merger/alignment.h"

/* Ranks that communicate, directly or not, are peers in the job. In a pipeline, the ranks of one
 * stage are also peers in that stage. */
enum peer_scope {
    PEERS_IN_STAGE,
    PEERS_IN_JOB,
    PEER_SCOPE_COUNT
};

struct peer_groups {
    VEC(int_vec) members; /* by group: rank indices, ascending */
    int *of_rank;         /* by rank index: its group */
};

struct peers {
    bool is_pipeline; /* if not, both scopes have the same groups */
    struct peer_groups groups[PEER_SCOPE_COUNT];
};

void peers_find(struct peers *peers, const struct alignment *alignment);
void peers_free(struct peers *peers);

static inline const int_vec *peers_group(const struct peers *peers, enum peer_scope scope,
                                         int rank_index)
{
    return &peers->groups[scope].members.items[peers->groups[scope].of_rank[rank_index]];
}

/* Whether its steps open with a send, as only those of the first stage do. */
bool peers_sends_first(const struct rank_summary *summary);

#define PEER_SAMPLE_SIZE 15 /* at most */

/* Enough of the rank's peers to give a median. `left_out` is by rank index, or NULL. The rank
 * itself is left out too. The caller frees it. */
int_vec peers_sample(const struct peers *peers, enum peer_scope scope, int rank_index,
                     const bool *left_out);

/* The same, but where all its peers are left out it takes them after all. */
int_vec peers_baseline(const struct peers *peers, enum peer_scope scope, int rank_index,
                       const bool *left_out);
