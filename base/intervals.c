#include "base/intervals.h"

#include "base/numbers.h"
#include "base/sort.h"

void intervals_add(interval_set *set, int64_t start, int64_t end)
{
    if (end <= start)
        return;
    /* Most input is nearly in order, and joining here keeps nested spans from piling up. */
    if (set->count && start >= VEC_LAST(*set).start && start <= VEC_LAST(*set).end)
        VEC_LAST(*set).end = max64(VEC_LAST(*set).end, end);
    else
        VEC_PUSH(*set, (struct interval){start, end});
}

static inline int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct interval *)a)->start, ((const struct interval *)b)->start);
}

void intervals_normalise(interval_set *set)
{
    VEC_SORT_INLINE(*set, by_start);
    size_t count = set->count;
    set->count = 0;
    for (size_t i = 0; i < count; i++)
        intervals_add(set, set->items[i].start, set->items[i].end);
}

void intervals_unite(interval_set *set, const interval_set *more)
{
    interval_set united = {0};
    for (size_t i = 0, j = 0; i < set->count || j < more->count;) {
        bool ours =
            j == more->count || (i < set->count && set->items[i].start < more->items[j].start);
        struct interval next = ours ? set->items[i++] : more->items[j++];
        intervals_add(&united, next.start, next.end);
    }
    free(set->items);
    *set = united;
}

void intervals_clip(interval_set *set, struct interval span)
{
    VEC_KEEP(interval, *set, interval->end > span.start && interval->start < span.end);
    if (set->count) {
        set->items->start = max64(set->items->start, span.start);
        VEC_LAST(*set).end = min64(VEC_LAST(*set).end, span.end);
    }
}

int64_t intervals_length(const interval_set *set)
{
    int64_t length = 0;
    VEC_EACH (interval, *set)
        length += interval->end - interval->start;
    return length;
}

static size_t first_ending_after(const interval_set *set, int64_t time)
{
    return VEC_PARTITION(interval, *set, interval->end <= time);
}

int64_t intervals_uncovered(const interval_set *set, struct interval span)
{
    if (span.end <= span.start)
        return 0;
    int64_t length = span.end - span.start;
    for (size_t i = first_ending_after(set, span.start);
         i < set->count && set->items[i].start < span.end; i++)
        length -= min64(span.end, set->items[i].end) - max64(span.start, set->items[i].start);
    return length;
}

int64_t intervals_uncovered_sum(const interval_set *set, const interval_set *spans)
{
    int64_t length = 0;
    VEC_EACH (span, *spans)
        length += intervals_uncovered(set, *span);
    return length;
}

void intervals_add_gaps(interval_set *out, const interval_set *set, struct interval span)
{
    for (size_t i = first_ending_after(set, span.start);
         i < set->count && set->items[i].start < span.end; i++) {
        intervals_add(out, span.start, set->items[i].start);
        span.start = set->items[i].end;
    }
    intervals_add(out, span.start, span.end);
}
