#include "analysis/overlays.h"

#define MAX_ARROWS 8
#define SHORTEST_WAIT_WITH_AN_ARROW (10 * MICROSECOND)
#define MAX_STRAGGLERS_SHOWN 3
#define PEERS_SHOWN (MAX_RANKS_AROUND - MAX_STRAGGLERS_SHOWN)

/* A rank's overlay is spilled in blocks of its share of the window's size, but no smaller. */
#define SMALLEST_BLOCK (4 << 10)

/* What is not yet in a rank's overlay, since the next window may have something to put first. */
struct overlay_draft {
    VEC(struct overlay_call) calls;
    int64_t next_start; /* of the calls that are left to later windows */
    int64_t step_end;   /* of the last step that has a sample; or UNKNOWN */
};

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
static void add_collective(struct overlay_draft *drafts, const struct job *job,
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
            drafts[rank_index].calls,
            (struct overlay_call){call->start, min64(split + (wait > 0), call->end), call->end,
                                  collective->bytes,
                                  .last_rank = job->ranks.items[arrival_rank_index(arrival)].rank,
                                  collective->op, .peer_is_guess = collective->comm->guess != 0});
        if (member == arrival->member && call->end > call->start)
            last = &VEC_LAST(drafts[rank_index].calls);
        else if (wait >= SHORTEST_WAIT_WITH_AN_ARROW && call->end > arrival->time + 1)
            VEC_PUSH(*waiters, (struct waiter){rank_index, wait});
    }
    if (!last || collective->comm->guess & CALL_PEER_IS_DOUBTFUL)
        return;
    VEC_SORT(*waiters, longest_first);
    last->first_arrow_out = *arrows + 1;
    last->arrows_out = (int)min64((int64_t)waiters->count, MAX_ARROWS);
    for (int i = 0; i < last->arrows_out; i++)
        VEC_LAST(drafts[waiters->items[i].rank_index].calls).arrow_in = ++*arrows;
}

static void leave_collective(struct overlay_draft *drafts, const struct collective *collective)
{
    for (size_t member = 0; member < collective_size(collective); member++) {
        struct overlay_draft *draft = &drafts[collective_rank_index(collective, member)];
        draft->next_start = min64(draft->next_start, collective->calls[member]->start);
    }
}

static void add_sample(struct overlay *overlay, int64_t time, int64_t lateness)
{
    struct overlay_sample sample = {time, lateness};
    bytes_add(&overlay->samples.tail, (struct text){(const char *)&sample, sizeof sample});
    spool_settle(&overlay->samples);
}

static void add_samples(struct overlays *overlays, const struct analysis *analysis,
                        size_t rank_index, struct interval shown)
{
    const struct step_table *table = &analysis->table;
    int64_t *end = &overlays->drafts[rank_index].step_end;
    for (size_t step = 0; step < table->steps.count; step++) {
        struct interval span = step_table_span(table, rank_index, step)->device;
        int64_t lateness = analysis->lateness[rank_index * table->steps.count + step];
        int64_t middle = span.start + (span.end - span.start) / 2;
        if (lateness == UNKNOWN || middle < shown.start || middle > shown.end)
            continue;
        if (*end != UNKNOWN && *end < span.start)
            add_sample(&overlays->ranks[rank_index], *end, 0);
        add_sample(&overlays->ranks[rank_index], span.start, lateness);
        *end = span.end;
    }
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct overlay_call *)a)->start,
                   ((const struct overlay_call *)b)->start);
}

static void settle_calls(struct overlay *overlay, struct overlay_draft *draft, int64_t until)
{
    struct overlay_draft rest = {.step_end = draft->step_end};
    VEC_SORT(draft->calls, by_start);
    VEC_EACH (call, draft->calls) {
        if (call->start > until)
            VEC_PUSH(rest.calls, *call);
        else
            bytes_add(&overlay->calls.tail, (struct text){(const char *)call, sizeof *call});
        spool_settle(&overlay->calls);
    }
    VEC_FREE(draft->calls);
    *draft = rest;
}

void overlays_start(struct overlays *overlays, size_t rank_count)
{
    *overlays = (struct overlays){xcalloc(rank_count, sizeof *overlays->ranks), 0, rank_count,
                                  xcalloc(rank_count, sizeof *overlays->drafts), SPILL_UNUSED};
    size_t share = series_window_size() / 16 / rank_count;
    struct spool empty = {&overlays->spill, .block_size = max64((int64_t)share, SMALLEST_BLOCK)};
    /* A block then takes whole pages of the spill. */
    empty.block_size -= empty.block_size % SMALLEST_BLOCK;
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        overlays->ranks[rank_index] = (struct overlay){empty, empty};
        overlays->drafts[rank_index].step_end = UNKNOWN;
    }
}

void overlays_add(struct overlays *overlays, const struct analysis *analysis,
                  const struct interval *spans)
{
    struct interval own = alignment_own_time(analysis->alignment);
    arrival_vec arrivals = arrivals_in(analysis->alignment, &(struct step_range){0});
    waiter_vec waiters = {0};
    for (size_t rank_index = 0; rank_index < overlays->count; rank_index++)
        overlays->drafts[rank_index].next_start = own.end;
    VEC_EACH (arrival, arrivals) {
        if (arrival->time >= own.end)
            leave_collective(overlays->drafts, arrival->collective);
        else if (arrival->time >= own.start)
            add_collective(overlays->drafts, analysis->job, arrival, spans, &waiters,
                           &overlays->arrows);
    }
    for (size_t rank_index = 0; rank_index < overlays->count; rank_index++) {
        struct overlay_draft *draft = &overlays->drafts[rank_index];
        settle_calls(&overlays->ranks[rank_index], draft, draft->next_start);
        add_samples(overlays, analysis, rank_index,
                    (struct interval){max64(spans[rank_index].start, own.start),
                                      min64(spans[rank_index].end, own.end - 1)});
    }
    VEC_FREE(waiters);
    VEC_FREE(arrivals);
}

void overlays_finish(struct overlays *overlays)
{
    for (size_t rank_index = 0; rank_index < overlays->count; rank_index++) {
        struct overlay_draft *draft = &overlays->drafts[rank_index];
        settle_calls(&overlays->ranks[rank_index], draft, INT64_MAX);
        if (draft->step_end != UNKNOWN)
            add_sample(&overlays->ranks[rank_index], draft->step_end, 0);
    }
}

void overlays_free(struct overlays *overlays)
{
    for (size_t rank_index = 0; rank_index < overlays->count; rank_index++) {
        spool_free(&overlays->ranks[rank_index].calls);
        spool_free(&overlays->ranks[rank_index].samples);
        free(overlays->drafts[rank_index].calls.items);
    }
    free(overlays->ranks);
    free(overlays->drafts);
    spill_close(&overlays->spill);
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

int_vec overlays_ranks_around(const struct analysis *analysis, const straggler_vec *stragglers,
                              size_t step, size_t rank_index)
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
    VEC_EACH (straggler, *stragglers)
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
