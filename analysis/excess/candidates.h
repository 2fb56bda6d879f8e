/* Finds the ranks that take longer over their own work than their peers. Waiting is no part of
 * that, so a rank that only passes on a delay is no candidate. */
#pragma once

#include "analysis/excess/measures.h"
#include "analysis/excess/timing.h"

struct candidate {
    int rank_index;
    enum peer_scope scope; /* of the peers that it is slower than */
    bool is_lone;          /* it paused, but too rarely to show a habit */
    bool by_host;          /* its device does not show it; `excess` is then the host's */
    bool is_hidden;        /* not seen to be late, as its device waits for a slower rank */
    bool is_explained;     /* by kernels, copies, the loader or garbage collection */
    bool is_on_host;       /* its host's own time stands out */
    bool collects_more;    /* and so does its time in garbage collection */
    bool may_be_behind;    /* over enough steps to tell, nothing but its idle device does */
    bool is_beyond_clock_error;
    int64_t excess;    /* over the judged time */
    int64_t level;     /* the excess from which a slice is late: half its usual one */
    int64_t on_device; /* the excess as its device shows it */
    int64_t on_host;   /* and as its host does, per late step; 0 if that is not known */
    index_vec steps;   /* in which it is late */
    struct timing timing;
    double pause_level; /* the excess from which a step belongs to the rank's lone pauses; or 0 */
};
typedef VEC(struct candidate) candidate_vec;

candidate_vec candidates_find(const struct measures *measures);

/* What the tests say over all the steps of a long run. Given to one of its windows, it rules out
 * the ranks that are late there by chance, and brings in those that so few steps cannot show. */
struct suspects {
    struct tested *tested; /* by rank index */
};

/* As candidates_find, for that. `late` is by rank index: the total of lateness_measure. */
candidate_vec candidates_find_suspects(const struct measures *measures, const int64_t *late,
                                       struct suspects *suspects);
/* Takes back that the rank is late repeatedly, or else that it has lone pauses. */
void suspects_clear(struct suspects *suspects, const struct candidate *candidate);
void suspects_free(struct suspects *suspects);

/* By rank index: the candidates that are no baseline in that scope. The caller frees it. */
bool *candidates_in_scope(const candidate_vec *candidates, const struct step_set *set,
                          enum peer_scope scope);
