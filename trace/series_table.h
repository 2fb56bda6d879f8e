/* Where each series lies in a summary, for code that treats them all alike. */
#pragma once

#include "trace/summary.h"

/* Each with its list, and the fields that hold an item's start, its end, when the host asked for
 * it, and the time by which they are sorted. */
#define CALL_SERIES(X)                                                                             \
    X(SERIES_CALLS, calls, start, end, issued, start)                                              \
    X(SERIES_P2P, p2p, start, end, issued, start)
#define TIMED_SERIES(X)                                                                            \
    X(SERIES_STEPS, steps, start, end, start, start)                                               \
    X(SERIES_WORK, activity.work, start, end, issued, start)                                       \
    X(SERIES_TOTALS, activity.totals, time, time, time, time)                                      \
    X(SERIES_STACKS, stacks.samples, start, end, start, end)                                       \
    X(SERIES_GPU_SAMPLES, gpu.samples, time, time, time, time)                                     \
    X(SERIES_HOST_READINGS, host_readings, time, time, time, time)
#define INTERVAL_SERIES(X)                                                                         \
    X(SERIES_COMPUTE, compute, start, end, start, start)                                           \
    X(SERIES_COPIES, activity.copies, start, end, start, start)                                    \
    X(SERIES_INPUT, activity.input, start, end, start, start)                                      \
    X(SERIES_COLLECTIONS, activity.garbage_collection, start, end, start, start)                   \
    X(SERIES_DEVICE_WAITS, activity.device_waits, start, end, start, start)                        \
    X(SERIES_UNEXPLAINED, unexplained, start, end, start, start)                                   \
    X(SERIES_UNTRACED, untraced, start, end, start, start)                                         \
    X(SERIES_UNSAMPLED, unsampled, start, end, start, start)
#define ALL_SERIES(X) CALL_SERIES(X) TIMED_SERIES(X) INTERVAL_SERIES(X)

#define AS_SERIES_KIND(kind, ...) kind,
enum series_kind {
    ALL_SERIES(AS_SERIES_KIND) SERIES_KIND_COUNT
};

/* Sets of them have a bit for each. */
#define EVERY_SERIES ((1U << SERIES_KIND_COUNT) - 1)
#define SERIES_OF_CALLS (1U << SERIES_CALLS | 1U << SERIES_P2P)

struct series {
    size_t offset, item_size;  /* of the VEC in a summary */
    size_t start, end, issued; /* offsets in an item */
};

extern const struct series all_series[SERIES_KIND_COUNT];

#define EACH_SERIES(each)                                                                          \
    for (__auto_type(each) = &all_series[0]; (each) < all_series + SERIES_KIND_COUNT; (each)++)

/* Any VEC. Its count is of items, not bytes. */
struct __attribute__((may_alias)) series_list {
    char *items;
    size_t count, capacity;
};

static inline struct series_list *series_list_of(const struct rank_summary *summary,
                                                 const struct series *series)
{
    return (struct series_list *)((char *)summary + series->offset);
}

static inline int64_t series_time_at(const char *item, size_t offset)
{
    int64_t time;
    memcpy(&time, item + offset, sizeof time);
    return time;
}

/* One with no end counts by its start. */
static inline struct interval series_item_span(const struct series *series, const char *item)
{
    int64_t start = series_time_at(item, series->start);
    return (struct interval){start, max64(series_time_at(item, series->end), start)};
}

/* The same, from when the host asked for it. */
static inline struct interval series_item_reach(const struct series *series, const char *item)
{
    struct interval span = series_item_span(series, item);
    int64_t issued = series_time_at(item, series->issued);
    span.start = issued == UNKNOWN ? span.start : min64(span.start, issued);
    return span;
}
