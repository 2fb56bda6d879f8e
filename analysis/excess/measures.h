/* The times that are compared, for each rank and judged step, and a rank's excess in them. */
#pragma once

#include "analysis/steps/step_set.h"
#include "base/stats.h"

enum measure {
    MEASURE_WORK,  /* kernels and copies, or operators */
    MEASURE_INPUT, /* the host's time in the data loader, less collections */
    MEASURE_GC,    /* the host's time in garbage collection */
    MEASURE_HOST,  /* all of the host's own time; with no launches, the device's idle time */
    MEASURE_OWN,   /* the device's step, less its exposed communication */
    /* Ranks are not tested on the rest. */
    MEASURE_LAUNCHING, /* the host's own time without the loader and collections */
    MEASURE_OVERLAP,   /* communication during which the rank computes */
    MEASURE_WAIT,
    MEASURE_TRANSFER,
    MEASURE_UNMATCHED,
    MEASURE_COPIES, /* that no kernel overlaps */
    MEASURE_IDLE,
    MEASURE_STARVED, /* the device idles while the host is in the loader */
};
#define TESTED_MEASURES (MEASURE_OWN + 1)
/* Work, the spans, and the rest of the host's time. The others are sums of these. */
#define DISTINCT_MEASURES 3

/* The measures that a breakdown does not give. */
#define HOST_MEASURE_COUNT 4

struct host_cell {
    double times[HOST_MEASURE_COUNT];
};

struct measures {
    const struct step_set *set;
    const int64_t *host_times; /* laid out like the set's cells; UNKNOWN in places */
    size_t ranks, steps;       /* the second counts the judged ones, as `step` does below */
    double step_length;        /* the median */
    /* For all the steps of a long run, whose events are not at hand: laid out like the cells. */
    const struct host_cell *host_cells;
    const struct suspects *suspects; /* for one of its windows; see candidates.h. Or NULL */
};

struct measures measures_make(const struct step_set *set, const int64_t *host_times);

/* NAN if the rank lacks the step, or a record in it. */
double measure_at(const struct measures *measures, enum measure measure, int rank_index,
                  size_t step);

struct host_cell measure_host_cell(const struct measures *measures, int rank_index, size_t step);

/* Over the steps in which it is known; 0 if there is none. */
double measure_mean(const struct measures *measures, enum measure measure, int rank_index);

/* By step: the lower median of those ranks, or NAN. The caller frees it. */
double *measure_baseline(const struct measures *measures, enum measure measure,
                         const int_vec *ranks);

/* By step: the rank's time less the baseline of `peers`; 0 where either is not known. The caller
 * frees it. */
double *measure_excess(const struct measures *measures, enum measure measure, int rank_index,
                       const int_vec *peers);

/* What the job loses to whichever rank is slowest in each step, beyond that rank's usual excess.
 * This leaves out what a rank's place in a pipeline explains. */
double measure_loss_by_turns(const struct measures *measures);

/* A time that fits the integers of a report. */
int64_t to_time(double ns);
