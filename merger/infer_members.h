/* Infers a group's members, where traces do not list them, from how closely their calls end. */
#pragma once

#include "merger/comms.h"

typedef VEC(struct member_calls) member_calls_vec;

/* A rank that may be in the seed's communicator, and how well its calls pair with the seed's. */
struct candidate_member {
    struct member_calls *member;
    int64_t jitter;
    size_t pairs;
};
typedef VEC(struct candidate_member) candidate_member_vec;

/* Finds the other members of the communicator that `seed` is in. `unplaced` is sorted by rank
 * index, and an entry with no calls has been placed already. `sibling` is another communicator that
 * makes the same calls, or NULL. */
candidate_member_vec infer_members_find(const struct job *job, const struct member_calls *seed,
                                        member_calls_vec *unplaced,
                                        const struct communicator *sibling);

/* The mean of their jitters. */
int64_t infer_members_jitter(const candidate_member_vec *candidates);
