/* What is left of a recording's oldest steps once their records are deleted. */
#pragma once

#include "base/tasks/layout.h"
#include "trace/format/period.h"

/* Times are microseconds on the rank's own clock. All zeroes if the recording has one part. */
struct history {
    bool of_steps;      /* or else of the times between calls */
    int level;          /* of period_key */
    period_vec periods; /* up to the newest part, so the last ones have records too */
    /* Where its records begin, if it lacks its start: the time, and the first whole step. */
    int64_t detail_start, first_detailed_step;
    int64_t last_step;
};

DECLARE_LAYOUT(history);
