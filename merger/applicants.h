/* Where traces do not list a group's members, finds them by how closely their calls end together.
 */
#pragma once

#include "merger/teams.h"

typedef VEC(struct lane) lane_vec;

struct applicant {
    struct lane *lane;
    int64_t jitter;
    size_t pairs;
};
typedef VEC(struct applicant) applicant_vec;

/* The lanes that belong with the founder. `unplaced` is by slot, and lanes with no calls are taken.
 * `likely_size` is the group's, or a sibling's, or 0. */
applicant_vec applicants_find(const struct job *job, const struct lane *founder, lane_vec *unplaced,
                              int likely_size);
