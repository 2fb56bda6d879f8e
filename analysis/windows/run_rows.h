/* A long run's table as the tests and detectors see it, once all its windows are in. */
#pragma once

#include "analysis/windows/run_table.h"

/* They take each row for one step, so their sums fall short of the run's by a factor. */
struct run_rows {
    struct analysis *run;
    const struct run_table *table;
    struct row_details details;
    struct step_set set;
    struct measures measures;
    double factor;
    bool hosts_may_wait;
};

static inline int64_t run_rows_in_run(const struct run_rows *rows, int64_t time)
{
    return time == UNKNOWN ? UNKNOWN : to_time((double)time * rows->factor);
}

static inline int64_t run_rows_in_rows(const struct run_rows *rows, double time)
{
    return to_time(time / rows->factor);
}

/* What turns a window's figure for a step into the run's. Without steps, the figure is of all its
 * judged time. */
static inline double run_rows_scale(const struct run_rows *rows, double window_time)
{
    return rows->table->source == STEPS_NONE ? (double)rows->run->judged.time / window_time : 1;
}
