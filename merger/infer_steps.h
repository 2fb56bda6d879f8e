/* Finds the steps of a job that has no step marks, from the way its collectives repeat. */
#pragma once

#include "merger/alignment.h"

#define PERIOD_SAMPLE 6144 /* calls that decide the period */
#define REFERENCE_RANKS 3  /* those with the most calls, which have lost the fewest */
#define MIN_IN_MARKS 3

static inline bool infer_steps_trusts_marks(size_t marks, size_t calls_in_marks, size_t calls)
{
    return marks && (calls_in_marks >= MIN_IN_MARKS || calls < MIN_IN_MARKS);
}

/* Whether one rank's count of steps is to be preferred to another's. */
static inline bool infer_steps_are_finer(size_t steps, size_t other)
{
    return steps * 2 > other * 3;
}

/* Whether the job has no marks, or next to none of its collectives lie in them. */
bool infer_steps_is_needed(const struct alignment *alignment);

/* With no marks to tell, the last arrival that is taken for the job's set-up; or UNKNOWN. */
int64_t infer_set_up_end(const struct alignment *alignment);

/* The times at which steps end; empty unless there are at least three. The caller frees it. */
int64_vec infer_step_ends(const struct alignment *alignment);

/* The number of the step between the first two of those. */
static inline int64_t infer_first_step(const struct alignment *alignment)
{
    return alignment->part ? alignment->part->first_step : 1;
}

/* The calls in a step of that rank, or 0. */
size_t infer_period(const struct rank_summary *summary);

/* Fills in the window's steps, by a rank and a period that all windows share. */
void infer_steps_of_window(struct window *window, const struct alignment *alignment,
                           const struct rank_summary *summary, size_t period);
