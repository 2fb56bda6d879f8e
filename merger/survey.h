/* What all windows of a long run must agree on: its clocks, and how it divides into steps. */
#pragma once

#include "merger/clocks.h"

struct survey {
    bool has_marks, has_matches;
    /* The run is measured in the items of one series of one rank: steps, or else calls. */
    size_t rank_index;
    enum series_kind kind;
    size_t items;
    size_t period; /* the calls in an inferred step, or 0 */
    size_t least_in_window, in_window, in_margin;
};

/* Takes a job with a store. Returns its clocks; or NULL if it must be analysed whole, as its steps
 * are too few or its ranks share no clock. */
struct rank_clock *survey_run(struct survey *survey, struct job *job);
