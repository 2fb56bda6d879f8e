#include "trace/kineto/time_bounds.h"

#define MOST_ERAS 100000
#define FEWEST_EVENTS 50 /* to tell how long the trace is */
/* Events stray if they are this far from the others, and this few. */
#define STRAY_DISTANCE (3600 * SECOND)
#define STRAY_SHARE 0.02

void time_census_turn_to(struct time_census *census, int64_t start)
{
    census->latest_key = start >> ERA_BITS;
    struct text key = {(const char *)&census->latest_key, sizeof census->latest_key};
    if (census->eras.count == MOST_ERAS && names_find(&census->keys, key) == NO_SUCH_NAME)
        return;
    size_t index = names_intern(&census->keys, key);
    if (index >= census->eras.count)
        VEC_PUSH(census->eras, (struct era){{start, start}, start, 0});
    census->latest = &census->eras.items[index];
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct era *)a)->starts.start, ((const struct era *)b)->starts.start);
}

static void join(struct era *era, const struct era *later)
{
    era->starts.end = max64(era->starts.end, later->starts.end);
    era->last_end = max64(era->last_end, later->last_end);
    era->count += later->count;
}

/* However many they are, events a year from the middle one are not of this profile. */
static void drop_other_years(struct time_census *census, size_t total)
{
    int64_t middle = 0;
    size_t passed = 0;
    VEC_EACH (era, census->eras) {
        middle = 2 * passed <= total ? era->starts.start : middle;
        passed += era->count;
    }
    VEC_KEEP(era, census->eras, abs64(era->starts.start - middle) < MAX_DURATION);
}

/* From the first to the last of the stretches that do not stray. `length` leaves out the gaps. */
static struct era find_core(struct time_census *census, size_t total, int64_t *length)
{
    struct era core = {0};
    VEC_SORT(census->eras, by_start);
    drop_other_years(census, total);
    for (size_t next = 0; next < census->eras.count;) {
        struct era stretch = census->eras.items[next++];
        while (next < census->eras.count &&
               census->eras.items[next].starts.start - stretch.starts.end <= STRAY_DISTANCE)
            join(&stretch, &census->eras.items[next++]);
        if ((double)stretch.count <= STRAY_SHARE * (double)total)
            continue;
        *length += stretch.starts.end - stretch.starts.start;
        if (core.count)
            join(&core, &stretch);
        else
            core = stretch;
    }
    return core;
}

struct time_bounds time_census_finish(struct time_census *census)
{
    size_t total = 0;
    int64_t length = 0;
    VEC_EACH (era, census->eras)
        total += era->count;
    struct era core = find_core(census, total, &length);
    int64_t reach = max64(length, SECOND);
    /* CUPTI gives time 0 to what it failed to time. In a trace that starts near 0 it is a time. */
    struct time_bounds times = {
        .starts = {core.starts.start - STRAY_DISTANCE, core.starts.end + STRAY_DISTANCE},
        .last_end = core.starts.end + reach,
        .zero_is_missing = core.starts.start > reach};
    if (total < FEWEST_EVENTS) {
        times.last_end = INT64_MAX;
        times.zero_is_missing = core.starts.start > STRAY_DISTANCE;
    }
    times.is_needed = core.count && (core.count < total || core.last_end > times.last_end ||
                                     (census->zeroes && times.zero_is_missing));
    names_free(&census->keys);
    VEC_FREE(census->eras);
    return times;
}
