#include "analysis/analysis.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/verdict.h"
#include "analysis/waits.h"

#define WORST_COUNT 5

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

static void describe_own_time(struct rank_result *rank, const bool *matched,
                              const struct step_range *range)
{
    const struct digest *digest = rank->digest;
    interval_set in_calls = {0}, in_steps = {0};
    VEC_EACH (call, digest->calls) {
        if (!step_range_has(range, call->step))
            continue;
        rank->call_count++;
        rank->unmatched += !matched[call - digest->calls.items];
        intervals_add(&in_calls, call->start, call->end);
    }
    VEC_EACH (step, digest->steps) {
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
                        ? steps_length - intervals_uncovered_sum(&digest->compute, &in_steps)
                        : intervals_length(&digest->compute);
    VEC_FREE(in_calls);
    VEC_FREE(in_steps);
}

static int by_falling_skew(const void *a, const void *b)
{
    const struct worst_collective *left = a, *right = b;
    return left->skew != right->skew ? COMPARE(right->skew, left->skew)
                                     : COMPARE(left->time, right->time);
}

static void keep_if_among_worst(struct analysis *analysis, const struct collective *collective,
                                int64_t window_start)
{
    size_t last = collective_last_member(collective);
    int64_t arrival = collective->calls[last]->start;
    struct worst_collective entry = {
        .collective = collective,
        .last_rank = analysis->job->ranks.items[collective_slot(collective, last)].rank,
        .time = arrival - window_start};
    for (size_t member = 0; member < collective_size(collective); member++) {
        struct interval wait = wait_of(collective->calls[member], arrival);
        entry.skew = max64(entry.skew, wait.end - wait.start);
        entry.transfer = max64(entry.transfer, collective->calls[member]->end - arrival);
    }
    VEC_PUSH(analysis->worst, entry);
    VEC_SORT(analysis->worst, by_falling_skew);
    analysis->worst.count -= analysis->worst.count > WORST_COUNT;
}

/* A call in a group of one has nothing to match, and is no cause for concern. */
static int64_t count_solitary(const struct digest *digest, const struct step_range *range)
{
    int64_t count = 0;
    VEC_EACH (call, digest->calls)
        count += digest->groups.items[call->group].size == 1 && step_range_has(range, call->step);
    return count;
}

static void warn_of_gaps(const struct analysis *analysis, const struct step_range *range,
                         string_vec *warnings)
{
    const struct rank_result *fewest = NULL, *most = NULL, *sender = NULL;
    int64_t unmatched = 0;
    VEC_EACH (rank, analysis->ranks) {
        unmatched += rank->unmatched - count_solitary(rank->digest, range);
        sender = !sender && rank->digest->send_recv.count ? rank : sender;
        if (rank->digest->calls.count == 0 && analysis->job->world_size > 1)
            WARN(warnings, "%s: rank %d has no collective%s.", digest_path(rank->digest),
                 rank->digest->rank, analysis->job->last ? " in the time that --last chose" : "");
        else if (!fewest || rank->call_count < fewest->call_count)
            fewest = rank;
        most = !most || rank->call_count >= most->call_count ? rank : most;
    }
    if (unmatched && fewest && analysis->ranks.count > 1)
        WARN(warnings,
             "%s: left out %" PRId64 " collective record%s of the job that some member lacks; "
             "rank %d, here, has %" PRId64 " collectives and rank %d has %" PRId64 ".",
             digest_path(fewest->digest), unmatched, plural(unmatched), fewest->digest->rank,
             fewest->call_count, most->digest->rank, most->call_count);
    if (sender)
        WARN(warnings, "%s: sends and receives are not matched, so waits in them are not counted.",
             digest_path(sender->digest));
}

static void describe_usual_gpu(struct analysis *analysis)
{
    struct gpu_health *others = xcalloc(analysis->ranks.count, sizeof *others);
    VEC_EACH (rank, analysis->ranks)
        others[rank - analysis->ranks.items] = rank->gpu;
    VEC_EACH (straggler, analysis->stragglers)
        others[straggler->digest - analysis->job->ranks.items].samples = 0;
    analysis->usual_gpu = gpu_health_median(others, analysis->ranks.count);
    free(others);
}

void analysis_run(struct analysis *analysis, const struct alignment *alignment,
                  const struct step_range *steps, int64_t hang_after)
{
    struct job *job = alignment->job;
    *analysis = (struct analysis){.job = job};
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        struct rank_result rank = {.digest = &job->ranks.items[slot]};
        describe_clock(&rank, &alignment->clocks[slot], alignment->window);
        describe_own_time(&rank, alignment->matched[slot], steps);
        rank.gpu = gpu_health_of(rank.digest, steps);
        analysis->unmatched += rank.unmatched;
        VEC_PUSH(analysis->ranks, rank);
    }

    arrival_vec arrivals = arrivals_in(alignment, steps);
    analysis->matched = arrivals.count;
    VEC_EACH (arrival, arrivals)
        keep_if_among_worst(analysis, arrival->collective, alignment->window.start);
    waits_total(analysis, &arrivals);
    verdict_decide(analysis, alignment, &arrivals, steps);
    analysis->hang_finding = hang_find(&analysis->hang, job, steps, hang_after);
    analysis->final_silence = steps->given ? 0 : hang_final_silence(job);
    if (analysis->hang_finding == HANG_FOUND) {
        analysis->verdict = VERDICT_HANG;
        analysis->stragglers.count = 0;
    }
    describe_usual_gpu(analysis);
    warn_of_gaps(analysis, steps, &job->warnings);
    VEC_FREE(arrivals);
}

void analysis_free(struct analysis *analysis)
{
    VEC_FREE(analysis->ranks);
    VEC_FREE(analysis->worst);
    VEC_FREE(analysis->stragglers);
    VEC_FREE(analysis->hang.members);
}
