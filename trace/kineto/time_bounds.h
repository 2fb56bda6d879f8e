/* Finds the times between which a file's slices really lie, so that a few with absurd times do not
 * stretch the run or cover it. The order of the slices does not matter. */
#pragma once

#include "base/intervals.h"
#include "base/names.h"
#include "trace/event.h"

struct era {
    struct interval starts;
    int64_t last_end;
    size_t count;
};

struct time_census { /* all zeroes is empty */
    struct names keys;
    VEC(struct era) eras;
    struct era *latest;
    int64_t latest_key;
    size_t zeroes;
};

#define ERA_BITS 36 /* about a minute */

void time_census_turn_to(struct time_census *census, int64_t start);

/* For any event with a time. Give the duration only of those that the analysis uses. */
static inline void time_census_add(struct time_census *census, int64_t start, int64_t duration)
{
    if (start == 0) {
        census->zeroes++;
        return;
    }
    if (!census->latest || start >> ERA_BITS != census->latest_key)
        time_census_turn_to(census, start);
    struct era *era = census->latest;
    era->starts = (struct interval){min64(era->starts.start, start), max64(era->starts.end, start)};
    era->last_end = max64(era->last_end, start + duration);
    era->count++;
}

/* What is believable, if some event is not. Frees the census. */
struct time_bounds time_census_finish(struct time_census *census);
