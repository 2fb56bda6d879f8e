/* Finds the ranks that systematically take longer over their own work than their peers. Time spent
 * waiting is no part of that, so a rank that only passes on a delay is no suspect. */
#pragma once

#include "analysis/findings/steadiness.h"
#include "analysis/steps/step_set.h"

struct candidate {
    int rank_index;
    enum peer_scope scope; /* of the peers that it is slower than */
    bool by_host;          /* found by its host's time, which the excess is then of */
    bool is_hidden;        /* not seen to be late, as its device waits for a worse rank */
    bool is_in_majority;   /* one of more than half its peers */
    bool is_explained;     /* kernels, copies, the loader or garbage collection show its excess */
    bool is_beyond_clock_error;
    int64_t excess;    /* over the judged time */
    int64_t level;     /* from which a slice counts as late: half its usual excess in those */
    int64_t steady;    /* the part of that which its pattern explains, without odd long pauses */
    int64_t on_device; /* the excess as its device shows it */
    int64_t on_host;   /* and as its host does, in one late period; 0 if that is not known */
    int64_t gain;      /* from repairing it alone; the excess, until a replay tells better */
    index_vec steps;   /* in which it is late */
    struct timing timing;
};
typedef VEC(struct candidate) candidate_vec;

/* By the device's time. Returns whether a look at the hosts' time could add any. */
bool candidates_find(candidate_vec *candidates, const struct step_set *set);

/* Adds those whose host is slower. It runs ahead of its device, so that the delay may show there
 * only now and then, or not at all. Drops those whose host proves no slower. `host_times` is laid
 * out like the trial's cells. */
void candidates_find_on_hosts(candidate_vec *candidates, const struct step_set *set,
                              const int64_t *host_times);

/* Tells anew when it is late, by the parts of the step that are at fault, a bit for each, so that
 * noise in the rest does not move the date. False if those do not show it. */
bool candidate_refine_timing(struct candidate *candidate, const struct step_set *set,
                             unsigned parts);

/* By rank index: who is no model for the ranks of that kind of circle. The caller frees it. */
bool *candidates_in_scope(const candidate_vec *candidates, const struct step_set *set,
                          enum peer_scope scope);

/* By rank index. The caller frees it. */
static inline bool *candidates_by_rank(const candidate_vec *candidates, const struct step_set *set)
{
    return candidates_in_scope(candidates, set, PEERS_IN_JOB);
}

candidate_vec candidates_copy(const candidate_vec *candidates);
void candidates_free(candidate_vec *candidates);
