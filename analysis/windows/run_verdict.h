/* The verdict on a long run, from those on its windows. */
#pragma once

#include "analysis/windows/run_table.h"

#define REASON_COUNT (REASON_CRASH + 1)

struct verdict_sums {               /* all zeroes is empty */
    double by_reason[REASON_COUNT]; /* the judged time */
    double wait, transfer, skew;    /* the shares, times that */
    double unjudged_excess;
};

/* Also adds to the run's `judged`, `unjudged` and `stall`. */
void run_verdict_add(struct verdict_sums *sums, struct analysis *run,
                     const struct analysis *window);

/* Completes `judged`, which the findings need. */
void run_verdict_measure(const struct verdict_sums *sums, struct analysis *run,
                         const struct run_table *table);

/* The run must have its findings. */
void run_verdict_decide(const struct verdict_sums *sums, struct analysis *run,
                        const struct run_table *table);
