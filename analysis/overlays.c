#include "analysis/overlays.h"

#define MAX_ARROWS 8
#define SHORTEST_WAIT_WITH_AN_ARROW (10 * MICROSECOND)
#define MAX_STRAGGLERS_SHOWN 3
#define PEERS_SHOWN (MAX_RANKS_AROUND - MAX_STRAGGLERS_SHOWN)

struct waiter {
    int rank_index;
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
        int rank_index = collective_rank_index(collective, member);
        if (call->end < spans[rank_index].start || call->start > spans[rank_index].end)
            continue;
        int64_t split = wait_of(call, arrival->time).end, wait = split - call->start;
        VEC_PUSH(
            overlays[rank_index].calls,
            (struct overlay_call){call->start, min64(split + (wait > 0), call->end), call->end,
                                  collective->bytes,
                                  .last_rank = job->ranks.items[arrival_rank_index(arrival)].rank,
                                  collective->op, .peer_is_guess = collective->comm->guess});
        if (member == arrival->member && call->end > call->start)
            last = &VEC_LAST(overlays[rank_index].calls);
        else if (wait >= SHORTEST_WAIT_WITH_AN_ARROW && call->end > arrival->time + 1)
            VEC_PUSH(*waiters, (struct waiter){rank_index, wait});
    }
    if (!last || collective->comm->guess & CALL_PEER_IS_DOUBTFUL)
        return;
    VEC_SORT(*waiters, longest_first);
    last->first_arrow_out = *arrows + 1;
    last->arrows_out = (int)min64((int64_t)waiters->count, MAX_ARROWS);
    for (int i = 0; i < last->arrows_out; i++)
        VEC_LAST(overlays[waiters->items[i].rank_index].calls).arrow_in = ++*arrows;
}

static void add_samples(struct overlay *overlay, const struct analysis *analysis, size_t rank_index,
                        struct interval shown)
{
    const struct step_table *table = &analysis->table;
    int64_t end = UNKNOWN;
    for (size_t step = 0; step < table->steps.count; step++) {
        struct interval span = step_table_span(table, rank_index, step)->device;
        int64_t lateness = analysis->lateness[rank_index * table->steps.count + step];
        int64_t middle = span.start + (span.end - span.start) / 2;
        if (lateness == UNKNOWN || middle < shown.start || middle > shown.end)
            continue;
        if (end != UNKNOWN && end < span.start)
            VEC_PUSH(overlay->samples, (struct overlay_sample){end, 0});
        VEC_PUSH(overlay->samples, (struct overlay_sample){span.start, lateness});
        end = span.end;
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
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        VEC_SORT(overlays[rank_index].calls, by_start);
        add_samples(&overlays[rank_index], analysis, rank_index, spans[rank_index]);
    }
    VEC_FREE(waiters);
    VEC_FREE(arrivals);
    return overlays;
}

bool overlays_worst_cell(const struct analysis *analysis, size_t *step, size_t *rank_index)
{
    const struct straggler **named = analysis_stragglers_by_rank(analysis);
    int64_t worst = UNKNOWN;
    for (size_t each = 0; each < analysis->ranks.count; each++) {
        VEC_EACH (judged, analysis->table.judged) {
            int64_t lateness = analysis->lateness[each * analysis->table.steps.count + *judged];
            if (lateness > worst && (named[each] || analysis->stragglers.count == 0)) {
                worst = lateness;
                *step = *judged;
                *rank_index = each;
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

int_vec overlays_ranks_around(const struct analysis *analysis, size_t step, size_t rank_index)
{
    const struct rank_summary *summaries = analysis->job->ranks.items;
    arrival_vec arrivals = arrivals_in(analysis->alignment, &analysis->steps);
    waiter_vec waiters = {0};
    int_vec ranks = {0};
    VEC_RESERVE(waiters, analysis->ranks.count);
    for (size_t other = 0; other < analysis->ranks.count; other++)
        VEC_PUSH(waiters, (struct waiter){(int)other, 0});
    VEC_EACH (arrival, arrivals) {
        if ((size_t)arrival_rank_index(arrival) != rank_index ||
            step_table_step_of(&analysis->table, arrival) != step)
            continue;
        for (size_t member = 0; member < collective_size(arrival->collective); member++)
            waiters.items[collective_rank_index(arrival->collective, member)].wait += min64(
                arrival->time - arrival->collective->calls[member]->start, MAX_DURATION / 1000);
    }
    VEC_SORT(waiters, longest_first);
    VEC_PUSH(ranks, summaries[rank_index].rank);
    VEC_EACH (straggler, analysis->stragglers)
        add_once(&ranks, straggler->summary->rank, MAX_STRAGGLERS_SHOWN);
    size_t most = ranks.count + PEERS_SHOWN;
    VEC_EACH (waiter, waiters)
        add_once(&ranks, summaries[waiter->rank_index].rank, most);
    VEC_SORT(ranks, compare_int);
    VEC_FREE(waiters);
    VEC_FREE(arrivals);
    return ranks;
}

struct interval overlays_time_of(const struct analysis *analysis, size_t first, size_t last)
{
    struct interval time = {INT64_MAX, INT64_MIN};
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        for (size_t step = first;
             analysis->alignment->clocks[rank_index].reference == 0 && step <= last; step++) {
            const struct step_span *span = step_table_span(&analysis->table, rank_index, step);
            if (step_span_is_present(span))
                time = (struct interval){min64(time.start, span->device.start),
                                         max64(time.end, span->device.end)};
        }
    }
    return time;
}
