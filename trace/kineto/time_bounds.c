#include "trace/kineto/time_bounds.h"

#define MAX_BUCKETS 100000
#define MIN_EVENTS 50 /* to tell how long the trace is */
/* Events are outliers if they are this far from the others, and this few. */
#define OUTLIER_DISTANCE (3600 * SECOND)
#define OUTLIER_SHARE 0.02

void time_bounds_select_bucket(struct time_bounds_finder *finder, int64_t start)
{
    finder->latest_key = start >> TIME_BUCKET_BITS;
    struct text key = {(const char *)&finder->latest_key, sizeof finder->latest_key};
    if (finder->buckets.count == MAX_BUCKETS && names_find(&finder->keys, key) == NO_SUCH_NAME)
        return;
    size_t index = names_intern(&finder->keys, key);
    if (index >= finder->buckets.count)
        VEC_PUSH(finder->buckets, (struct time_bucket){{start, start}, start, 0});
    finder->latest = &finder->buckets.items[index];
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct time_bucket *)a)->starts.start,
                   ((const struct time_bucket *)b)->starts.start);
}

static void join(struct time_bucket *bucket, const struct time_bucket *later)
{
    bucket->starts.end = max64(bucket->starts.end, later->starts.end);
    bucket->last_end = max64(bucket->last_end, later->last_end);
    bucket->count += later->count;
}

/* However many they are, events a year from the middle one are not of this profile. */
static void drop_other_years(struct time_bounds_finder *finder, size_t total)
{
    int64_t middle = 0;
    size_t passed = 0;
    VEC_EACH (bucket, finder->buckets) {
        middle = 2 * passed <= total ? bucket->starts.start : middle;
        passed += bucket->count;
    }
    VEC_KEEP(bucket, finder->buckets, abs64(bucket->starts.start - middle) < MAX_DURATION);
}

/* From the first to the last cluster that is not an outlier. `length` leaves out the gaps. */
static struct time_bucket find_core(struct time_bounds_finder *finder, size_t total,
                                    int64_t *length)
{
    struct time_bucket core = {0};
    VEC_SORT(finder->buckets, by_start);
    drop_other_years(finder, total);
    for (size_t next = 0; next < finder->buckets.count;) {
        struct time_bucket cluster = finder->buckets.items[next++];
        while (next < finder->buckets.count &&
               finder->buckets.items[next].starts.start - cluster.starts.end <= OUTLIER_DISTANCE)
            join(&cluster, &finder->buckets.items[next++]);
        if ((double)cluster.count <= OUTLIER_SHARE * (double)total)
            continue;
        *length += cluster.starts.end - cluster.starts.start;
        if (core.count)
            join(&core, &cluster);
        else
            core = cluster;
    }
    return core;
}

struct time_bounds time_bounds_finish(struct time_bounds_finder *finder)
{
    size_t total = 0;
    int64_t length = 0;
    VEC_EACH (bucket, finder->buckets)
        total += bucket->count;
    struct time_bucket core = find_core(finder, total, &length);
    int64_t reach = max64(length, SECOND);
    /* CUPTI gives time 0 to what it failed to time. In a trace that starts near 0 it is a time. */
    struct time_bounds times = {
        .starts = {core.starts.start - OUTLIER_DISTANCE, core.starts.end + OUTLIER_DISTANCE},
        .last_end = core.starts.end + reach,
        .zero_is_missing = core.starts.start > reach};
    if (total < MIN_EVENTS) {
        times.last_end = INT64_MAX;
        times.zero_is_missing = core.starts.start > OUTLIER_DISTANCE;
    }
    times.is_needed = core.count && (core.count < total || core.last_end > times.last_end ||
                                     (finder->zeroes && times.zero_is_missing));
    names_free(&finder->keys);
    VEC_FREE(finder->buckets);
    return times;
}
