#include "trace/series.h"

#include "trace/summary.h"

#define DEFAULT_WINDOW_SIZE (16 << 20)
#define MAX_PIECE_SIZE (1 << 20)

/* Each with the fields that hold an item's start and end, and the one by which they are sorted. */
#define TIMED_SERIES(X)                                                                            \
    X(steps, start, end, start)                                                                    \
    X(activity.work, start, end, start)                                                            \
    X(activity.totals, time, time, time)                                                           \
    X(stacks.samples, start, end, end)                                                             \
    X(gpu.samples, time, time, time)                                                               \
    X(host_readings, time, time, time)
#define CALL_SERIES(X) X(calls, start, end, start) X(p2p, start, end, start)
#define INTERVAL_SERIES(X)                                                                         \
    X(compute, start, end, start)                                                                  \
    X(activity.copies, start, end, start)                                                          \
    X(activity.input, start, end, start)                                                           \
    X(activity.garbage_collection, start, end, start)                                              \
    X(activity.device_waits, start, end, start)                                                    \
    X(unexplained, start, end, start)                                                              \
    X(untraced, start, end, start)                                                                 \
    X(unsampled, start, end, start)
#define ALL_SERIES(X) CALL_SERIES(X) TIMED_SERIES(X) INTERVAL_SERIES(X)

struct series {
    size_t offset, item_size; /* of the VEC in a summary */
    size_t start, end;        /* offsets in an item */
};

#define ITEM_OF(list) __typeof__(*((struct rank_summary *)0)->list.items)
#define AS_SERIES(list, start, end, key)                                                           \
    {offsetof(struct rank_summary, list), sizeof(ITEM_OF(list)), offsetof(ITEM_OF(list), start),   \
     offsetof(ITEM_OF(list), end)},
static const struct series all_series[] = {ALL_SERIES(AS_SERIES)};

#define EACH_SERIES(series)                                                                        \
    for (const struct series *series = all_series; series < all_series + COUNT_OF(all_series);     \
         series++)

/* Any VEC. Its count is of items, not bytes. */
struct __attribute__((may_alias)) list {
    char *items;
    size_t count, capacity;
};

static struct list *list_of(const struct rank_summary *summary, const struct series *series)
{
    return (struct list *)((char *)summary + series->offset);
}

static struct interval span_of(const struct series *series, const char *item)
{
    struct interval span;
    memcpy(&span.start, item + series->start, sizeof span.start);
    memcpy(&span.end, item + series->end, sizeof span.end);
    span.end = max64(span.end, span.start);
    return span;
}

static void append(struct list *list, const struct series *series, const char *items, size_t count)
{
    if (count == 0)
        return;
    list->items = grow_array(list->items, &list->capacity, list->count + count, series->item_size);
    memcpy(list->items + list->count * series->item_size, items, count * series->item_size);
    list->count += count;
}

size_t series_window_size(void)
{
    const char *chosen = getenv("DDPTRACE_WINDOW_KB");
    int64_t kilobytes = chosen ? text_to_int(text_of(chosen)) : 0;
    return kilobytes > 0 ? (size_t)min64(kilobytes, INT32_MAX) << 10 : DEFAULT_WINDOW_SIZE;
}

size_t series_piece_size(void)
{
    return (size_t)min64((int64_t)series_window_size() / 16, MAX_PIECE_SIZE);
}

size_t series_size(const struct rank_summary *summary)
{
    size_t size = 0;
    EACH_SERIES (series)
        size += list_of(summary, series)->count * series->item_size;
    return size;
}

void series_send(struct rank_summary *summary, struct rank_summary *piece)
{
    const struct piece_sink *sink = summary->needs.pieces;
    sink->take(sink->context, summary, piece);
}

void series_move(struct rank_summary *summary, struct rank_summary *piece)
{
    EACH_SERIES (series) {
        struct list *to = list_of(summary, series), *from = list_of(piece, series);
        if (to->count) {
            append(to, series, from->items, from->count);
            free(from->items);
        } else {
            free(to->items);
            *to = *from;
        }
        *from = (struct list){0};
    }
}

void series_copy(struct rank_summary *summary, const struct rank_summary *piece,
                 struct interval span)
{
    EACH_SERIES (series) {
        const struct list *from = list_of(piece, series);
        for (size_t i = 0; i < from->count; i++) {
            const char *item = from->items + i * series->item_size;
            struct interval own = span_of(series, item);
            if (own.end >= span.start && own.start <= span.end)
                append(list_of(summary, series), series, item, 1);
        }
    }
}

/* By the time at that offset in each item. */
#define COMPARE_AT(name, offset)                                                                   \
    static int name(const void *a, const void *b)                                                  \
    {                                                                                              \
        return COMPARE(((const int64_t *)a)[offset], ((const int64_t *)b)[offset]);                \
    }
COMPARE_AT(by_first_field, 0)
COMPARE_AT(by_second_field, 1)

void series_sort(struct rank_summary *summary)
{
#define SORT_CALLS(list, start, end, key) calls_sort(&summary->list);
#define SORT_TIMED(list, start, end, key)                                                          \
    _Static_assert(offsetof(ITEM_OF(list), key) <= sizeof(int64_t), "no comparison for it");       \
    VEC_SORT(summary->list, offsetof(ITEM_OF(list), key) ? by_second_field : by_first_field);
#define NORMALISE(list, start, end, key) intervals_normalise(&summary->list);
    CALL_SERIES(SORT_CALLS)
    TIMED_SERIES(SORT_TIMED)
    INTERVAL_SERIES(NORMALISE)
}

struct interval series_span(const struct rank_summary *summary)
{
    struct interval all = {INT64_MAX, INT64_MIN};
    EACH_SERIES (series) {
        const struct list *list = list_of(summary, series);
        for (size_t i = 0; i < list->count; i++) {
            struct interval own = span_of(series, list->items + i * series->item_size);
            all = (struct interval){min64(all.start, own.start), max64(all.end, own.end)};
        }
    }
    return all;
}

void series_free(struct rank_summary *summary)
{
    EACH_SERIES (series) {
        free(list_of(summary, series)->items);
        *list_of(summary, series) = (struct list){0};
    }
}
