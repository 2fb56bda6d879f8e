#include "analysis/totals.h"

#include <math.h>

#include "analysis/steps/blame.h"
#include "trace/load/lost_starts.h"

#define WORST_COUNT 5

static void describe_clock(struct rank_result *rank, const struct rank_clock *clock,
                           struct interval window)
{
    int64_t middle = window.start + (window.end - window.start) / 2;
    bool tied = clock->source != CLOCK_NONE;
    bool drift_known =
        clock->map.count > 1 || clock->source == CLOCK_REFERENCE || clock->source == CLOCK_SHARED;
    rank->clock_source = clock->source;
    rank->clock_offset = tied ? clock_to_local(&clock->map, middle) - middle : UNKNOWN;
    rank->clock_uncertainty = tied ? clock->uncertainty : UNKNOWN;
    rank->clock_drift_ppm = tied && drift_known ? 1e6 * clock_drift(&clock->map) : NAN;
}

static int64_t own_length(const interval_set *set, const struct alignment *alignment)
{
    struct interval own = alignment_own_time(alignment);
    int64_t length = 0;
    VEC_EACH (span, *set)
        if (span->end > own.start && span->start < own.end)
            length += min64(span->end, own.end) - max64(span->start, own.start);
    return length;
}

static void describe_own_time(struct rank_result *rank, const struct alignment *alignment,
                              size_t rank_index, const struct step_range *range, int64_t whole_from)
{
    const struct rank_summary *summary = rank->summary;
    interval_set in_calls = {0}, in_steps = {0};
    VEC_EACH (call, summary->calls) {
        if (!step_range_has(range, call->step) || !alignment_owns_call(alignment, rank_index, call))
            continue;
        rank->call_count++;
        if (call->start >= whole_from) {
            rank->calls_alone += summary->groups.items[call->group].size == 1;
            rank->unmatched += !alignment_match_of(alignment, rank_index, call);
        }
        intervals_add(&in_calls, call->start, call->end);
    }
    VEC_EACH (step, summary->steps) {
        if (step_range_has(range, step->number) && alignment_owns(alignment, step->start)) {
            rank->step_count++;
            intervals_add(&in_steps, step->start, step->end);
        }
    }
    intervals_normalise(&in_calls);
    rank->has_calls = summary->calls.count + summary->p2p.count > 0;
    rank->time_in_steps = intervals_length(&in_steps);
    rank->time_in_calls = intervals_length(&in_calls);
    rank->step_time = rank->step_count ? rank->time_in_steps / rank->step_count : UNKNOWN;
    rank->compute =
        range->given ? rank->time_in_steps - intervals_uncovered_sum(&summary->compute, &in_steps)
                     : own_length(&summary->compute, alignment);
    if (job_provides(alignment->job, LACKS_CALL_TIMES)) {
        rank->compute = rank->time_in_calls = UNKNOWN;
        rank->unmatched = 0; /* nothing is matched, for want of times and not of partners */
    }
    VEC_FREE(in_calls);
    VEC_FREE(in_steps);
}

static int by_falling_skew(const void *a, const void *b)
{
    const struct worst_collective *left = a, *right = b;
    return left->skew != right->skew ? COMPARE(right->skew, left->skew)
                                     : COMPARE(left->time, right->time);
}

static void keep_if_among_worst(struct analysis *analysis, struct worst_collective entry)
{
    VEC_PUSH(analysis->worst, entry);
    VEC_SORT(analysis->worst, by_falling_skew);
    analysis->worst.count -= analysis->worst.count > WORST_COUNT;
}

static void note_arrival(struct analysis *analysis, const struct arrival *arrival)
{
    struct worst_collective entry = {
        .collective = arrival->collective,
        .last_rank = analysis->job->ranks.items[arrival_rank_index(arrival)].rank,
        .time = arrival->time - analysis->start,
        .skew = arrival_skew(arrival),
        .transfer = arrival_transfer(arrival)};
    if (analysis->worst.count < WORST_COUNT || entry.skew > VEC_LAST(analysis->worst).skew)
        keep_if_among_worst(analysis, entry);
}

static void total_waits(struct analysis *analysis)
{
    arrival_vec arrivals = arrivals_in(analysis->alignment, &analysis->steps);
    VEC_EACH (arrival, arrivals)
        *(arrival->collective->op == OP_SEND_RECV ? &analysis->matched_p2p : &analysis->matched) +=
            alignment_owns(analysis->alignment, arrival->time);
    arrivals_drop_start_up(&arrivals, analysis->alignment);
    int64_t *caused = blame_waits(analysis->alignment, &arrivals);
    VEC_KEEP(arrival, arrivals, alignment_owns(analysis->alignment, arrival->time));
    traffic_measure(&analysis->traffic, &arrivals);
    struct rank_waits *waits = waits_by_rank(&arrivals, analysis->ranks.count);
    VEC_EACH (arrival, arrivals) {
        analysis->ranks.items[arrival_rank_index(arrival)].last_arrivals++;
        if (arrival->collective->op != OP_SEND_RECV)
            note_arrival(analysis, arrival);
    }
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        struct rank_result *rank = &analysis->ranks.items[rank_index];
        rank->wait = intervals_length(&waits[rank_index].wait);
        rank->exposed_wait =
            intervals_uncovered_sum(&rank->summary->compute, &waits[rank_index].wait);
        rank->transfer = intervals_length(&waits[rank_index].transfer);
        rank->caused_wait = caused[rank_index];
        if (!waits[rank_index].takes_part)
            rank->wait = rank->exposed_wait = rank->transfer = rank->caused_wait =
                rank->last_arrivals = UNKNOWN;
    }
    free(caused);
    waits_free(waits, analysis->ranks.count);
    VEC_FREE(arrivals);
}

void totals_measure(struct analysis *analysis)
{
    const struct alignment *alignment = analysis->alignment;
    int64_t whole_from = lost_starts_end(analysis->job);
    VEC_EACH (rank, analysis->ranks) {
        size_t rank_index = rank - analysis->ranks.items;
        describe_clock(rank, &alignment->clocks[rank_index], alignment->window);
        describe_own_time(rank, alignment, rank_index, &analysis->steps, whole_from);
        rank->gpu = gpu_health_of(rank->summary, &analysis->steps, alignment);
        analysis->unmatched += rank->unmatched;
    }
    total_waits(analysis);
}

static void add_known(int64_t *sum, int64_t more)
{
    *sum =
        *sum == UNKNOWN || more == UNKNOWN ? max64(*sum, more) : add_clamped(*sum, more, MAX_TIME);
}

static void add_rank(struct rank_result *sum, const struct rank_result *more)
{
    add_known(&sum->wait, more->wait);
    add_known(&sum->exposed_wait, more->exposed_wait);
    add_known(&sum->transfer, more->transfer);
    add_known(&sum->caused_wait, more->caused_wait);
    add_known(&sum->last_arrivals, more->last_arrivals);
    add_known(&sum->time_in_calls, more->time_in_calls);
    add_known(&sum->time_in_steps, more->time_in_steps);
    add_known(&sum->compute, more->compute);
    sum->call_count += more->call_count;
    sum->calls_alone += more->calls_alone;
    sum->unmatched += more->unmatched;
    sum->has_calls |= more->has_calls;
    sum->step_count += more->step_count;
    sum->step_time = sum->step_count ? sum->time_in_steps / sum->step_count : UNKNOWN;
    gpu_health_add(&sum->gpu, &more->gpu);
}

void totals_add(struct analysis *run, const struct analysis *window, bool is_first)
{
    VEC_EACH (rank, run->ranks) {
        const struct rank_result *more = &window->ranks.items[rank - run->ranks.items];
        if (is_first)
            *rank = *more;
        else
            add_rank(rank, more);
    }
    run->matched += window->matched;
    run->unmatched += window->unmatched;
    run->matched_p2p += window->matched_p2p;
    VEC_EACH (worst, window->worst) {
        struct worst_collective entry = *worst;
        if (run->worst.count == WORST_COUNT && entry.skew <= VEC_LAST(run->worst).skew)
            continue;
        entry.collective = copies_of_collective(&run->copies, entry.collective);
        keep_if_among_worst(run, entry);
    }
    VEC_EACH (row, window->traffic.rows)
        traffic_add_row(&run->traffic, row, copies_of_comm(&run->copies, row->comm));
}
