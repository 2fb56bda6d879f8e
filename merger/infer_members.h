/* Where traces do not list a group's members, finds them by how closely their calls end together.
 */
#pragma once

#include "merger/comms.h"

typedef VEC(struct member_calls) member_calls_vec;

struct applicant {
    struct member_calls *lane;
    int64_t jitter;
    size_t pairs;
};
typedef VEC(struct applicant) applicant_vec;

/* The lanes that belong with the founder. `unplaced` is by rank index, and lanes with no calls are
 * taken. `sibling` is a communicator that makes the same calls, or NULL. */
applicant_vec applicants_find(const struct job *job, const struct member_calls *founder,
                              member_calls_vec *unplaced, const struct communicator *sibling);

int64_t applicants_jitter(const applicant_vec *applicants);
