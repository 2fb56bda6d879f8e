/* Finds the ranks that systematically take longer over their own work than their peers. Waiting is
 * no part of that, so a rank that only passes on a delay is no candidate. */
#pragma once

#include "analysis/findings/steadiness.h"
#include "analysis/steps/step_set.h"

struct candidate {
    int rank_index;
    enum peer_scope scope; /* of the peers that it is slower than */
    bool by_host;          /* found by its host's time; `excess` is then the host's */
    bool is_hidden;        /* not seen to be late, as its device waits for a slower rank */
    bool is_in_majority;   /* over half its peers are slow too */
    bool is_explained;     /* by kernels, copies, the loader or garbage collection */
    bool is_beyond_clock_error;
    int64_t excess;    /* over the judged time */
    int64_t level;     /* the excess from which a slice is late: half its usual one */
    int64_t steady;    /* the part of `excess` that is not in a few long pauses */
    int64_t on_device; /* the excess as its device shows it */
    int64_t on_host;   /* and as its host does, per late step; 0 if that is not known */
    int64_t gain;      /* as the only fault; `excess` until a replay gives it */
    index_vec steps;   /* in which it is late */
    struct timing timing;
};
typedef VEC(struct candidate) candidate_vec;

/* Goes by the devices' times. Returns whether the hosts' times are worth searching too. */
bool candidates_find(candidate_vec *candidates, const struct step_set *set);

/* Adds ranks whose host is slower. A host runs ahead of its device, so its delay may show there
 * only now and then, or never. Drops candidates whose host proves no slower than the rest.
 * `host_times` is laid out like the set's cells. */
void candidates_find_on_hosts(candidate_vec *candidates, const struct step_set *set,
                              const int64_t *host_times);

/* Finds its late steps again, from only the parts of the step that are at fault (a bit for each).
 * Noise in the other parts then cannot move them. False if those parts do not show it. */
bool candidates_refine_timing(struct candidate *candidate, const struct step_set *set,
                              unsigned parts);

/* By rank index: the candidates that are no baseline in that scope. The caller frees it. */
bool *candidates_in_scope(const candidate_vec *candidates, const struct step_set *set,
                          enum peer_scope scope);

/* By rank index. The caller frees it. */
static inline bool *candidates_by_rank(const candidate_vec *candidates, const struct step_set *set)
{
    return candidates_in_scope(candidates, set, PEERS_IN_JOB);
}

candidate_vec candidates_copy(const candidate_vec *candidates);
void candidates_free(candidate_vec *candidates);
