#include "analysis/analysis.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/excess/lateness.h"
#include "analysis/steps/blame.h"
#include "analysis/verdict.h"
#include "trace/load/lost_starts.h"

#define WORST_COUNT 5
#define LONG_SILENCE (5 * SECOND)

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {VERDICTS(AS_NAME)};
    return names[verdict];
}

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

static void describe_own_time(struct rank_result *rank, const struct alignment *alignment,
                              size_t rank_index, const struct step_range *range, int64_t whole_from)
{
    const struct rank_summary *summary = rank->summary;
    interval_set in_calls = {0}, in_steps = {0};
    VEC_EACH (call, summary->calls) {
        if (!step_range_has(range, call->step))
            continue;
        rank->call_count++;
        rank->unmatched +=
            call->start >= whole_from && !alignment_match_of(alignment, rank_index, call);
        intervals_add(&in_calls, call->start, call->end);
    }
    VEC_EACH (step, summary->steps) {
        if (step_range_has(range, step->number)) {
            rank->step_count++;
            intervals_add(&in_steps, step->start, step->end);
        }
    }
    intervals_normalise(&in_calls);
    int64_t steps_length = intervals_length(&in_steps);
    rank->time_in_calls = intervals_length(&in_calls);
    rank->step_time = rank->step_count ? steps_length / rank->step_count : UNKNOWN;
    rank->compute = range->given
                        ? steps_length - intervals_uncovered_sum(&summary->compute, &in_steps)
                        : intervals_length(&summary->compute);
    VEC_FREE(in_calls);
    VEC_FREE(in_steps);
}

static int by_falling_skew(const void *a, const void *b)
{
    const struct worst_collective *left = a, *right = b;
    return left->skew != right->skew ? COMPARE(right->skew, left->skew)
                                     : COMPARE(left->time, right->time);
}

static void keep_if_among_worst(struct analysis *analysis, const struct arrival *arrival)
{
    struct worst_collective entry = {
        .collective = arrival->collective,
        .last_rank = analysis->job->ranks.items[arrival_rank_index(arrival)].rank,
        .time = arrival->time - analysis->start,
        .skew = arrival_skew(arrival),
        .transfer = arrival_transfer(arrival)};
    VEC_PUSH(analysis->worst, entry);
    VEC_SORT(analysis->worst, by_falling_skew);
    analysis->worst.count -= analysis->worst.count > WORST_COUNT;
}

/* A call in a group of one has nothing to match, so it needs no warning. */
static int64_t count_single_member_calls(const struct rank_summary *summary,
                                         const struct step_range *range, int64_t whole_from)
{
    int64_t count = 0;
    VEC_EACH (call, summary->calls)
        count += summary->groups.items[call->group].size == 1 &&
                 step_range_has(range, call->step) && call->start >= whole_from;
    return count;
}

static void warn_of_gaps(const struct analysis *analysis, const struct step_range *range,
                         string_vec *warnings)
{
    const struct rank_result *fewest = NULL, *most = NULL;
    int64_t unmatched = 0, whole_from = lost_starts_end(analysis->job);
    VEC_EACH (rank, analysis->ranks) {
        unmatched += rank->unmatched - count_single_member_calls(rank->summary, range, whole_from);
        if (rank->summary->calls.count + rank->summary->p2p.count == 0 &&
            analysis->job->world_size > 1)
            WARN(warnings, "%s: rank %d has no collective%s.", summary_path(rank->summary),
                 rank->summary->rank, analysis->job->last ? " in the time that --last chose" : "");
        else if (!fewest || rank->call_count < fewest->call_count)
            fewest = rank;
        most = !most || rank->call_count >= most->call_count ? rank : most;
    }
    if (unmatched && fewest && analysis->ranks.count > 1)
        WARN(warnings,
             "%s: left out %" PRId64 " collective record%s of the job that some member lacks; "
             "rank %d, here, has %" PRId64 " collectives and rank %d has %" PRId64 ".",
             summary_path(fewest->summary), unmatched, plural(unmatched), fewest->summary->rank,
             fewest->call_count, most->summary->rank, most->call_count);
}

static void warn_of_kernels(const struct alignment *alignment)
{
    const struct communicator *example = NULL;
    size_t count = 0, all = 0;
    VEC_EACH (comm, alignment->matching.comms) {
        VEC_EACH (member, comm->members) {
            size_t before = count;
            for (size_t i = 0; comm_is_by_kernels_alone(comm) && i < member->calls.count;
                 i++, all++)
                count += comm->guessed ||
                         !alignment_match_of(alignment, member->rank_index, member->calls.items[i]);
            example = !example && count > before ? comm : example;
        }
    }
    if (example && alignment->job->ranks.count > 1)
        WARN(&alignment->job->warnings,
             "%s: %zu of the job's %zu communication kernels that only their names describe, among "
             "them %s, %s.",
             summary_path(&alignment->job->ranks.items[example->members.items->rank_index]), count,
             all, example->name,
             example->guessed ? "line up among ranks that form no known process group"
                              : "do not line up across ranks, so waits in them are not counted");
}

static void count_unmatched_p2p(struct analysis *analysis, const struct alignment *alignment,
                                const struct step_range *range)
{
    const struct rank_summary *example = NULL;
    int64_t whole_from = lost_starts_end(alignment->job);
    VEC_EACH (summary, alignment->job->ranks) {
        VEC_EACH (call, summary->p2p) {
            if (!step_range_has(range, call->step) || call->peer == summary->rank ||
                call->start < whole_from ||
                alignment_match_of(alignment, summary - alignment->job->ranks.items, call))
                continue;
            analysis->unmatched_p2p++;
            example = example ? example : summary;
        }
    }
    if (example && analysis->ranks.count > 1)
        WARN(&alignment->job->warnings,
             "%s: %zu of the job's sends and receives found no partner, so waits in them are not "
             "counted.",
             summary_path(example), analysis->unmatched_p2p);
}

static void total_waits(struct analysis *analysis)
{
    arrival_vec arrivals = arrivals_in(analysis->alignment, &analysis->steps);
    VEC_EACH (arrival, arrivals)
        analysis->matched_p2p += arrival->collective->op == OP_SEND_RECV;
    analysis->matched = arrivals.count - analysis->matched_p2p;
    arrivals_drop_start_up(&arrivals, analysis->alignment);
    traffic_measure(&analysis->traffic, &arrivals);
    struct rank_waits *waits = waits_by_rank(&arrivals, analysis->ranks.count);
    int64_t *caused = blame_waits(analysis->job, &arrivals);
    VEC_EACH (arrival, arrivals) {
        analysis->ranks.items[arrival_rank_index(arrival)].last_arrivals++;
        if (arrival->collective->op != OP_SEND_RECV)
            keep_if_among_worst(analysis, arrival);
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

static struct judged measure_judged(const struct analysis *analysis, const struct step_set *set)
{
    bool *takes_part = xcalloc(analysis->ranks.count, sizeof *takes_part);
    VEC_EACH (rank, analysis->ranks)
        takes_part[rank - analysis->ranks.items] = rank->wait != UNKNOWN;
    struct judged judged = judged_measure(set, takes_part);
    free(takes_part);
    return judged;
}

static void diagnose(struct analysis *analysis, const struct alignment *alignment,
                     const struct step_range *steps, bool with_verdict)
{
    arrival_vec arrivals = arrivals_in(alignment, &(struct step_range){0});
    struct rank_waits *waits = waits_by_rank(&arrivals, analysis->ranks.count);
    if (with_verdict)
        total_waits(analysis);
    step_table_make(&analysis->table, alignment, &arrivals, waits, steps);
    analysis->cells = breakdown_make(alignment, &analysis->table, waits);
    waits_free(waits, analysis->ranks.count);

    struct step_set set;
    step_set_prepare(&set, alignment, &analysis->table, analysis->cells, &arrivals);
    VEC_EACH (rank, analysis->ranks)
        rank->usual_step = step_set_mean_step(&set, rank - analysis->ranks.items);
    analysis->lateness = lateness_by_step(&set);
    VEC_FREE(arrivals);
    if (with_verdict) {
        analysis->judged = measure_judged(analysis, &set);
        verdict_decide(analysis, &set);
    }
    step_set_free(&set);
}

static void describe_usual_gpu(struct analysis *analysis)
{
    struct gpu_health *others = xcalloc(analysis->ranks.count, sizeof *others);
    VEC_EACH (rank, analysis->ranks)
        others[rank - analysis->ranks.items] = rank->gpu;
    VEC_EACH (straggler, analysis->stragglers)
        others[straggler->summary - analysis->job->ranks.items].samples = 0;
    analysis->usual_gpu = gpu_health_median(others, analysis->ranks.count);
    free(others);
}

static void blame_throttling(struct analysis *analysis)
{
    VEC_EACH (finding, analysis->findings.list) {
        if (finding->cause != CAUSE_COMPUTE || finding->stragglers.count == 0)
            continue;
        const struct gpu_health *own =
            &analysis->ranks.items[finding->stragglers.items[0]->candidate.rank_index].gpu;
        if (gpu_health_is_throttled(own, &analysis->usual_gpu))
            finding->cause = CAUSE_THROTTLING;
    }
}

/* A job that ended badly must not pass for healthy by the steps that came before. */
static void doubt_verdict(struct analysis *analysis, enum inconclusive_reason reason)
{
    if (analysis->stragglers.count || analysis->reason != REASON_NONE)
        return;
    analysis->verdict = VERDICT_INCONCLUSIVE;
    analysis->reason = reason;
    analysis->gain = UNKNOWN;
}

static void examine_end(struct analysis *analysis, struct job *job, int64_t hang_after)
{
    struct hang_request request = {analysis->steps, hang_after,
                                   max64(LONG_SILENCE, 3 * max64(analysis->judged.step_time, 0))};
    analysis->crash = crash_find(job, analysis->alignment->clocks);
    analysis->hang = hang_find(job, &request, &analysis->crash);
    if (analysis->hang.status == HANG_FOUND)
        verdict_set_hang(analysis);
    else if (analysis->hang.status == HANG_AFTER_CRASH)
        doubt_verdict(analysis, REASON_CRASH);
    else if (analysis->hang.status == HANG_UNPROVEN && hang_could_hide(job))
        doubt_verdict(analysis, REASON_SILENCE);
}

void analysis_run(struct analysis *analysis, const struct alignment *alignment,
                  const struct step_range *steps, int64_t hang_after)
{
    struct job *job = alignment->job;
    *analysis = (struct analysis){job, alignment, *steps, .start = alignment->window.start};
    int64_t whole_from = lost_starts_end(job);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        struct rank_result rank = {.summary = &job->ranks.items[rank_index]};
        describe_clock(&rank, &alignment->clocks[rank_index], alignment->window);
        describe_own_time(&rank, alignment, rank_index, steps, whole_from);
        rank.gpu = gpu_health_of(rank.summary, steps);
        analysis->unmatched += rank.unmatched;
        VEC_PUSH(analysis->ranks, rank);
    }

    diagnose(analysis, alignment, steps, true);
    examine_end(analysis, job, hang_after);
    describe_usual_gpu(analysis);
    blame_throttling(analysis);
    analysis->earlier = earlier_steps_find(analysis);
    warn_of_gaps(analysis, steps, &job->warnings);
    warn_of_kernels(alignment);
    count_unmatched_p2p(analysis, alignment, steps);
}

void analysis_of_steps(struct analysis *analysis, const struct alignment *alignment)
{
    *analysis = (struct analysis){alignment->job, alignment, .start = alignment->window.start};
    VEC_EACH (summary, alignment->job->ranks)
        VEC_PUSH(analysis->ranks, (struct rank_result){.summary = summary});
    diagnose(analysis, alignment, &analysis->steps, false);
}

int64_t analysis_what_if_step(const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    if (judged->steps == 0 || analysis->gain == UNKNOWN)
        return UNKNOWN;
    return (judged->time - analysis->gain) / (int64_t)judged->steps;
}

double analysis_throughput_gain(const struct analysis *analysis)
{
    if (analysis->gain == UNKNOWN)
        return NAN;
    return (double)analysis->gain / (double)(analysis->judged.time - analysis->gain);
}

int64_t analysis_step_start(const struct analysis *analysis, size_t judged_step)
{
    int64_t start = INT64_MAX;
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        const struct step_span *span = step_table_span(&analysis->table, rank_index,
                                                       analysis->table.judged.items[judged_step]);
        start = step_span_is_present(span) ? min64(start, span->device.start) : start;
    }
    return start == INT64_MAX ? analysis->start : start;
}

const struct straggler **analysis_stragglers_by_rank(const struct analysis *analysis)
{
    const struct straggler **named = xcalloc(analysis->ranks.count, sizeof *named);
    VEC_EACH (straggler, analysis->stragglers)
        named[straggler->summary - analysis->job->ranks.items] = straggler;
    return named;
}

void analysis_free(struct analysis *analysis)
{
    VEC_FREE(analysis->ranks);
    VEC_FREE(analysis->worst);
    findings_free(&analysis->findings);
    step_table_free(&analysis->table);
    traffic_free(&analysis->traffic);
    free(analysis->cells);
    free(analysis->lateness);
    hang_free(&analysis->hang);
    crash_free(&analysis->crash);
    earlier_steps_free(&analysis->earlier);
}
