#include "trace/name_totals.h"

static void add_cut(struct name_totals *totals, const struct stretch *stretch, int64_t time)
{
    if (time >= stretch->own.start)
        VEC_PUSH(totals->cuts, time);
}

void name_totals_begin(struct name_totals *totals, const struct rank_summary *summary,
                       const struct stretch *stretch, bool has_steps)
{
    VEC_KEEP(cut, totals->cuts, *cut < stretch->own.start);
    add_cut(totals, stretch, summary->window.start);
    VEC_EACH (step, summary->steps) {
        add_cut(totals, stretch, step->start);
        add_cut(totals, stretch, step->end);
    }
    if (!has_steps) {
        VEC_EACH (call, summary->calls)
            add_cut(totals, stretch, call->issued);
        VEC_EACH (call, summary->p2p)
            add_cut(totals, stretch, call->issued);
    }
    totals->cuts.count = sort_distinct64(totals->cuts.items, totals->cuts.count);

    /* The segments have new numbers. */
    __typeof__(totals->open) held = totals->open;
    totals->open = (__typeof__(held)){0};
    totals->latest.count = 0;
    names_free(&totals->keys);
    VEC_EACH (total, held)
        name_totals_add(totals, *total);
    VEC_FREE(held);
}

struct latest_total name_totals_find(struct name_totals *totals, int64_t time, uint32_t name)
{
    const int64_vec *cuts = &totals->cuts;
    size_t passed = VEC_PARTITION(cut, *cuts, *cut <= time);
    struct interval segment = {passed ? cuts->items[passed - 1] : INT64_MIN,
                               passed < cuts->count ? cuts->items[passed] : INT64_MAX};
    /* A span that outlasts the next stretch gets a total of its own. */
    if (passed == 0 && totals->has_closed)
        segment = (struct interval){time, time + 1};
    const int64_t key[] = {segment.start, name};
    return (struct latest_total){
        segment, names_intern(&totals->keys, (struct text){(const char *)key, sizeof key})};
}

static int by_time_and_name(const void *a, const void *b)
{
    const struct name_total *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->name, right->name);
}

void name_totals_end(struct name_totals *totals, struct activity *activity,
                     const struct stretch *stretch)
{
    size_t passed = VEC_PARTITION(cut, totals->cuts, *cut <= stretch->own.start);
    int64_t until = stretch_is_last(stretch) ? INT64_MAX
                    : passed                 ? totals->cuts.items[passed - 1]
                                             : INT64_MIN;
    VEC_EACH (total, totals->open)
        if (total->time < until)
            VEC_PUSH(activity->totals, *total);
    VEC_SORT(activity->totals, by_time_and_name);
    VEC_KEEP(total, totals->open, total->time >= until);
    VEC_KEEP(cut, totals->cuts, *cut >= until);
    totals->has_closed |= passed > 0;
}

void name_totals_free(struct name_totals *totals)
{
    VEC_FREE(totals->open);
    VEC_FREE(totals->cuts);
    VEC_FREE(totals->latest);
    names_free(&totals->keys);
}
