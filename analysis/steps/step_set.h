/* The judged steps with their breakdowns and peer groups: the input of detectors and the replay. */
#pragma once

#include "analysis/steps/breakdown.h"
#include "analysis/steps/clamp.h"
#include "analysis/steps/peers.h"

struct step_set {
    const struct alignment *alignment;
    const struct step_table *table;
    const struct breakdown *cells; /* by rank index and step; see step_set_index */
    struct peers peers;
    arrival_vec arrivals; /* in the judged steps */
    index_vec slices;     /* by arrival: its slice */
    size_t slice_count;   /* a slice is a judged step; with too few, an equal run of collectives */
    bool slices_are_steps;
    bool *lacks_call;   /* laid out like the cells: the rank has lost the record of a call */
    int64_t time;       /* the sum of the judged steps */
    int64_t usual_time; /* the same by the median step, which one long pause does not move */
};

/* The set borrows all but the arrivals. */
void step_set_prepare(struct step_set *set, const struct alignment *alignment,
                      const struct step_table *table, const struct breakdown *cells,
                      const arrival_vec *arrivals);
void step_set_free(struct step_set *set);

/* The mean of the rank's judged steps; zeroes if it has none. */
struct breakdown step_set_mean_step(const struct step_set *set, size_t rank_index);

static inline size_t step_set_index(const struct step_set *set, size_t rank_index, size_t step)
{
    return rank_index * set->table->steps.count + step;
}

/* Whether the rank's figures for that step can be compared with its peers'. */
static inline bool step_set_is_comparable(const struct step_set *set, size_t rank_index,
                                          size_t step)
{
    return step_span_is_present(step_table_span(set->table, rank_index, step)) &&
           !set->lacks_call[step_set_index(set, rank_index, step)];
}
