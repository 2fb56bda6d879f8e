/* Finds the times between which a file's slices really lie, so that a few outliers neither lengthen
 * the run nor cover it. The order of the slices does not matter. */
#pragma once

#include "base/intervals.h"
#include "base/names.h"
#include "trace/event.h"

struct time_bucket {
    struct interval starts;
    int64_t last_end;
    size_t count;
};

struct time_bounds_finder { /* all zeroes is empty */
    struct names keys;
    VEC(struct time_bucket) buckets;
    struct time_bucket *latest;
    int64_t latest_key;
    size_t zeroes;
};

#define TIME_BUCKET_BITS 36 /* about a minute */

void time_bounds_select_bucket(struct time_bounds_finder *finder, int64_t start);

/* For any event with a time. Give the duration only of those that the analysis uses. */
static inline void time_bounds_add(struct time_bounds_finder *finder, int64_t start,
                                   int64_t duration)
{
    if (start == 0) {
        finder->zeroes++;
        return;
    }
    if (!finder->latest || start >> TIME_BUCKET_BITS != finder->latest_key)
        time_bounds_select_bucket(finder, start);
    struct time_bucket *bucket = finder->latest;
    bucket->starts =
        (struct interval){min64(bucket->starts.start, start), max64(bucket->starts.end, start)};
    bucket->last_end = max64(bucket->last_end, start + duration);
    bucket->count++;
}

/* The bounds have `is_needed` set if some event lies outside them. Frees the finder. */
struct time_bounds time_bounds_finish(struct time_bounds_finder *finder);

/* Makes a time outside the bounds UNKNOWN. Returns whether there was one. */
static inline bool time_bounds_enforce(const struct time_bounds *times, struct trace_event *event)
{
    if (event->phase == 'M' || event->start == UNKNOWN)
        return false;
    if (event->start < times->starts.start || event->start > times->starts.end ||
        (event->start == 0 && times->zero_is_missing))
        event->start = event->duration = UNKNOWN;
    else if (event->duration > 0 && event->start + event->duration > times->last_end)
        event->duration = UNKNOWN;
    else
        return false;
    return true;
}
