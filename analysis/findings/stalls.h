/* Long steps that the search for stragglers would pass over: it looks for what is steady, and only
 * in the steps that are judged. */
#pragma once

#include "analysis/steps/step_set.h"

struct stalls {
    /* One rank came far too late to one collective. NULL if none did. */
    const struct collective *collective;
    int rank;
    int64_t wait, end;

    /* Of the steps that are neither judged nor start-up. */
    int64_t unjudged_excess; /* their time beyond the judged steps' mean; 0 if that is little */
    int64_t longest_step, longest_length;
    /* That one is a stall in itself. Without step marks its number is UNKNOWN. */
    bool has_long_step;
};

struct stalls stalls_find(const struct step_set *set);
