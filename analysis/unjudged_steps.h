/* Time lost in steps that are neither judged nor start-up. No detector looks at those steps, so
 * much loss there makes the verdict inconclusive. */
#pragma once

#include "analysis/stall.h"

struct unjudged_steps {
    int64_t excess; /* their time beyond the judged steps' mean; 0 if that is little */
    int64_t longest_step, longest_length; /* without step marks, the number is UNKNOWN */
    bool has_long_step;                   /* the longest is long enough to be a stall */
};

/* The time of the stall is not counted again. */
struct unjudged_steps unjudged_steps_measure(const struct step_set *set, const struct stall *stall);
