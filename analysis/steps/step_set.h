/* What the verdict, the causes and the replay all rest on. */
#pragma once

#include "analysis/steps/breakdown.h"
#include "analysis/steps/peers.h"

struct trial {
    const struct alignment *alignment;
    const struct timetable *table;
    const struct breakdown *cells;
    struct peers peers;
    arrival_vec arrivals; /* of the judged periods */
    index_vec slices;     /* by arrival */
    size_t slice_count;   /* the judged steps; or with too few, equal runs of collectives */
    bool slices_are_steps;
    bool *gapped;       /* laid out like the cells: the rank has lost the record of a call */
    int64_t time;       /* of the judged periods */
    int64_t usual_time; /* by the median step, which one long pause does not move */
};

/* The trial borrows all but the arrivals. */
void trial_prepare(struct trial *trial, const struct alignment *alignment,
                   const struct timetable *table, const struct breakdown *cells,
                   const arrival_vec *arrivals);
void trial_free(struct trial *trial);

static inline size_t trial_index(const struct trial *trial, size_t slot, size_t period)
{
    return slot * trial->table->periods.count + period;
}

/* Whether the rank's figures for that period can be compared with its peers'. */
static inline bool trial_is_sound(const struct trial *trial, size_t slot, size_t period)
{
    return stay_is_present(timetable_stay(trial->table, slot, period)) &&
           !trial->gapped[trial_index(trial, slot, period)];
}
