#include "analysis/overlays.h"

#define MOST_ARROWS 8
#define SHORTEST_WAIT_WITH_AN_ARROW (10 * MICROSECOND)
#define MOST_CULPRITS 3
#define PEERS_SHOWN (MOST_RANKS_AROUND - MOST_CULPRITS)

struct waiter {
    int slot;
    int64_t wait;
};
typedef VEC(struct waiter) waiter_vec;

static int longest_first(const void *a, const void *b)
{
    return COMPARE(((const struct waiter *)b)->wait, ((const struct waiter *)a)->wait);
}

/* A waiter's transfer starts a nanosecond after the last arrival, since an arrow must go forward.
 */
static void add_collective(struct overlay *overlays, const struct job *job,
                           const struct arrival *arrival, const struct interval *spans,
                           waiter_vec *waiters, int64_t *arrows)
{
    const struct collective *collective = arrival->collective;
    struct overlay_call *last = NULL;
    waiters->count = 0;
    for (size_t member = 0; member < collective_size(collective); member++) {
        const struct call *call = collective->calls[member];
        int slot = collective_slot(collective, member);
        if (call->end < spans[slot].start || call->start > spans[slot].end)
            continue;
        int64_t wait = arrival->time - call->start;
        VEC_PUSH(overlays[slot].calls,
                 (struct overlay_call){call->start, min64(arrival->time + (wait > 0), call->end),
                                       call->end, collective->bytes,
                                       .last_rank = job->ranks.items[arrival_slot(arrival)].rank,
                                       collective->op});
        if (member == arrival->member && call->end > call->start)
            last = &VEC_LAST(overlays[slot].calls);
        else if (wait >= SHORTEST_WAIT_WITH_AN_ARROW && call->end > arrival->time + 1)
            VEC_PUSH(*waiters, (struct waiter){slot, wait});
    }
    if (!last)
        return;
    VEC_SORT(*waiters, longest_first);
    last->first_arrow_out = *arrows + 1;
    last->arrows_out = (int)min64((int64_t)waiters->count, MOST_ARROWS);
    for (int i = 0; i < last->arrows_out; i++)
        VEC_LAST(overlays[waiters->items[i].slot].calls).arrow_in = ++*arrows;
}

static void add_samples(struct overlay *overlay, const struct analysis *analysis, size_t slot,
                        struct interval span)
{
    const struct timetable *table = &analysis->table;
    int64_t end = UNKNOWN;
    for (size_t period = 0; period < table->periods.count; period++) {
        struct interval stay = timetable_stay(table, slot, period)->device;
        int64_t lateness = analysis->lateness[slot * table->periods.count + period];
        int64_t middle = stay.start + (stay.end - stay.start) / 2;
        if (lateness == UNKNOWN || middle < span.start || middle > span.end)
            continue;
        if (end != UNKNOWN && end < stay.start)
            VEC_PUSH(overlay->samples, (struct overlay_sample){end, 0});
        VEC_PUSH(overlay->samples, (struct overlay_sample){stay.start, lateness});
        end = stay.end;
    }
    if (end != UNKNOWN)
        VEC_PUSH(overlay->samples, (struct overlay_sample){end, 0});
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct overlay_call *)a)->start,
                   ((const struct overlay_call *)b)->start);
}

struct overlay *overlays_make(const struct analysis *analysis, const struct interval *spans,
                              int64_t *arrows)
{
    struct overlay *overlays = xcalloc(analysis->ranks.count, sizeof *overlays);
    arrival_vec arrivals = arrivals_in(analysis->alignment, &(struct step_range){0});
    waiter_vec waiters = {0};
    *arrows = 0;
    VEC_EACH (arrival, arrivals)
        add_collective(overlays, analysis->job, arrival, spans, &waiters, arrows);
    for (size_t slot = 0; slot < analysis->ranks.count; slot++) {
        VEC_SORT(overlays[slot].calls, by_start);
        add_samples(&overlays[slot], analysis, slot, spans[slot]);
    }
    VEC_FREE(waiters);
    VEC_FREE(arrivals);
    return overlays;
}

bool overlays_worst_cell(const struct analysis *analysis, size_t *period, size_t *slot)
{
    const struct straggler **named = analysis_stragglers_by_slot(analysis);
    int64_t worst = UNKNOWN;
    for (size_t each = 0; each < analysis->ranks.count; each++) {
        VEC_EACH (judged, analysis->table.judged) {
            int64_t lateness = analysis->lateness[each * analysis->table.periods.count + *judged];
            if (lateness > worst && (named[each] || analysis->stragglers.count == 0)) {
                worst = lateness;
                *period = *judged;
                *slot = each;
            }
        }
    }
    free(named);
    return worst != UNKNOWN;
}

static void add_once(int_vec *ranks, int rank, size_t most)
{
    VEC_EACH (known, *ranks)
        if (*known == rank)
            return;
    if (ranks->count < most)
        VEC_PUSH(*ranks, rank);
}

int_vec overlays_ranks_around(const struct analysis *analysis, size_t period, size_t slot)
{
    const struct digest *digests = analysis->job->ranks.items;
    arrival_vec arrivals = arrivals_in(analysis->alignment, &analysis->steps);
    waiter_vec waiters = {0};
    int_vec ranks = {0};
    VEC_RESERVE(waiters, analysis->ranks.count);
    for (size_t other = 0; other < analysis->ranks.count; other++)
        VEC_PUSH(waiters, (struct waiter){(int)other, 0});
    VEC_EACH (arrival, arrivals) {
        if ((size_t)arrival_slot(arrival) != slot ||
            timetable_period_of(&analysis->table, arrival) != period)
            continue;
        for (size_t member = 0; member < collective_size(arrival->collective); member++)
            waiters.items[collective_slot(arrival->collective, member)].wait += min64(
                arrival->time - arrival->collective->calls[member]->start, MAX_DURATION / 1000);
    }
    VEC_SORT(waiters, longest_first);
    VEC_PUSH(ranks, digests[slot].rank);
    VEC_EACH (straggler, analysis->stragglers)
        add_once(&ranks, straggler->digest->rank, MOST_CULPRITS);
    size_t most = ranks.count + PEERS_SHOWN;
    VEC_EACH (waiter, waiters)
        add_once(&ranks, digests[waiter->slot].rank, most);
    VEC_SORT(ranks, compare_int);
    VEC_FREE(waiters);
    VEC_FREE(arrivals);
    return ranks;
}

struct interval overlays_time_of(const struct analysis *analysis, size_t first, size_t last)
{
    struct interval time = {INT64_MAX, INT64_MIN};
    for (size_t slot = 0; slot < analysis->ranks.count; slot++) {
        for (size_t period = first; analysis->alignment->clocks[slot].island == 0 && period <= last;
             period++) {
            const struct stay *stay = timetable_stay(&analysis->table, slot, period);
            if (stay_is_present(stay))
                time = (struct interval){min64(time.start, stay->device.start),
                                         max64(time.end, stay->device.end)};
        }
    }
    return time;
}
