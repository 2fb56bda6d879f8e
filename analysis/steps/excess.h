/* How much longer than its peers each rank takes in each judged step. */
#pragma once

#include "analysis/steps/step_set.h"

#define WORK_PARTS (1U << PART_COMPUTE | 1U << PART_COPIES)

/* Which time is compared, and with what. With only `set` given, it is the rank's own time on its
 * device, against the lower median. That is a fast rank's time even when half are slow. */
struct excess_basis {
    const struct step_set *set;
    const int64_t *host_times; /* compare these instead; laid out like the set's cells */
    unsigned parts;            /* or only these parts of the step, a bit for each */
    bool by_spans;             /* or the host's time in the loader and in garbage collection */
    bool by_fastest_third;     /* compare with the fastest third instead of the median */
    enum peer_scope scope;     /* across stages, only the device's work is compared */
};

/* By member of the group, then by judged step. The caller frees it. */
int64_t *excess_measure(const struct excess_basis *basis, const int_vec *group);

/* The sum for each member. The caller frees it. */
int64_t *excess_totals(const int64_t *cells, size_t members, size_t steps);

/* What the job loses to whichever rank is slowest in each step, beyond that rank's usual excess.
 * This leaves out what a rank's place in a pipeline explains. */
int64_t excess_by_turns(const struct step_set *set);
