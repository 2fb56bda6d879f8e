/* For how long a rank showed no sign of work. */
#pragma once

#include "trace/summary.h"

/* The part of `span` in which it finished no collective, message, step or kernel. While the job
 * runs, that is the last such part. Afterwards it is the longest, as the rank may have cleaned up
 * after a timeout. */
struct interval stillness_of_calls(const struct rank_summary *summary, struct interval span,
                                   bool still_runs);

/* The same, but batches, passes, a stack that moves, and reading or writing count as work
 * too. In a job that has ended, a part counts only if it outlasts the clean-up that follows it. */
struct interval stillness_of_rank(const struct rank_summary *summary, struct interval span,
                                  bool still_runs);

/* Whether its main thread was on a processor for most of the span. */
bool rank_is_busy(const struct rank_summary *summary, struct interval span);

/* By a signal or a debugger. */
bool rank_is_stopped(const struct rank_summary *summary);

/* The end of its last collective, message, step or kernel; or UNKNOWN. */
int64_t rank_last_progress(const struct rank_summary *summary);

static inline bool sample_is_of_main_python(const struct stack_sample *sample)
{
    return (sample->flags & (STACK_IS_MAIN | STACK_OF_WORKER | STACK_IS_NATIVE)) == STACK_IS_MAIN;
}
