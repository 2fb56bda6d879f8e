#include "trace/series.h"

#include "trace/series_table.h"

#define DEFAULT_WINDOW_SIZE (16 << 20)
#define MAX_PIECE_SIZE (1 << 20)

#define ITEM_OF(list) __typeof__(*((struct rank_summary *)0)->list.items)
#define AS_SERIES(kind, list, start, end, issued, key)                                             \
    {offsetof(struct rank_summary, list), sizeof(ITEM_OF(list)), offsetof(ITEM_OF(list), start),   \
     offsetof(ITEM_OF(list), end), offsetof(ITEM_OF(list), issued)},
const struct series all_series[] = {ALL_SERIES(AS_SERIES)};

static void append(struct series_list *list, const struct series *series, const char *items,
                   size_t count)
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
        size += series_list_of(summary, series)->count * series->item_size;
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
        struct series_list *to = series_list_of(summary, series),
                           *from = series_list_of(piece, series);
        if (to->count) {
            append(to, series, from->items, from->count);
            free(from->items);
        } else {
            free(to->items);
            *to = *from;
        }
        *from = (struct series_list){0};
    }
}

void series_copy(struct rank_summary *summary, const struct rank_summary *piece,
                 struct interval span)
{
    EACH_SERIES (series) {
        const struct series_list *from = series_list_of(piece, series);
        for (size_t i = 0; i < from->count; i++) {
            const char *item = from->items + i * series->item_size;
            struct interval own = series_item_span(series, item);
            if (own.end >= span.start && own.start <= span.end)
                append(series_list_of(summary, series), series, item, 1);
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
#define SORT_CALLS(kind, list, start, end, issued, key) calls_sort(&summary->list);
#define SORT_TIMED(kind, list, start, end, issued, key)                                            \
    _Static_assert(offsetof(ITEM_OF(list), key) <= sizeof(int64_t), "no comparison for it");       \
    VEC_SORT(summary->list, offsetof(ITEM_OF(list), key) ? by_second_field : by_first_field);
#define NORMALISE(kind, list, start, end, issued, key) intervals_normalise(&summary->list);
    CALL_SERIES(SORT_CALLS)
    TIMED_SERIES(SORT_TIMED)
    INTERVAL_SERIES(NORMALISE)
}

struct interval series_span(const struct rank_summary *summary)
{
    struct interval all = NO_INTERVAL;
    EACH_SERIES (series) {
        const struct series_list *list = series_list_of(summary, series);
        for (size_t i = 0; i < list->count; i++)
            all = interval_hull(all, series_item_span(series, list->items + i * series->item_size));
    }
    return all;
}

void series_drop_until(struct rank_summary *summary, int64_t time)
{
    EACH_SERIES (series) {
        struct series_list *list = series_list_of(summary, series);
        size_t size = series->item_size, kept = 0;
        for (size_t i = 0; i < list->count; i++)
            if (series_item_reach(series, list->items + i * size).start > time)
                memmove(list->items + kept++ * size, list->items + i * size, size);
        list->count = kept;
    }
}

void series_renumber(struct rank_summary *piece, const struct series_ids *ids)
{
    VEC_EACH (call, piece->calls)
        call->group = ids->groups.count ? (unsigned)ids->groups.items[call->group] : call->group;
    VEC_EACH (call, piece->p2p)
        call->group = ids->groups.count ? (unsigned)ids->groups.items[call->group] : call->group;
    VEC_EACH (total, piece->activity.totals)
        total->name = ids->names.count ? (uint32_t)ids->names.items[total->name] : total->name;
    VEC_EACH (sample, piece->stacks.samples)
        sample->frame += ids->frames_before;
}

void series_ids_free(struct series_ids *ids)
{
    VEC_FREE(ids->groups);
    VEC_FREE(ids->names);
}

void series_forget(struct rank_summary *summary)
{
    EACH_SERIES (series)
        *series_list_of(summary, series) = (struct series_list){0};
}

void series_free(struct rank_summary *summary)
{
    EACH_SERIES (series)
        free(series_list_of(summary, series)->items);
    series_forget(summary);
}
