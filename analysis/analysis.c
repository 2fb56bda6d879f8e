#include "analysis/analysis.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/findings/lateness.h"
#include "analysis/findings/stragglers.h"
#include "analysis/steps/blame.h"
#include "analysis/verdict.h"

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
                              size_t slot, const struct step_range *range)
{
    const struct digest *digest = rank->digest;
    interval_set in_calls = {0}, in_steps = {0};
    VEC_EACH (call, digest->calls) {
        if (!step_range_has(range, call->step))
            continue;
        rank->call_count++;
        rank->unmatched += !alignment_match_of(alignment, slot, call);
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

static void keep_if_among_worst(struct analysis *analysis, const struct arrival *arrival)
{
    struct worst_collective entry = {.collective = arrival->collective,
                                     .last_rank =
                                         analysis->job->ranks.items[arrival_slot(arrival)].rank,
                                     .time = arrival->time - analysis->start,
                                     .skew = arrival_skew(arrival),
                                     .transfer = arrival_transfer(arrival)};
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
    const struct rank_result *fewest = NULL, *most = NULL;
    int64_t unmatched = 0;
    VEC_EACH (rank, analysis->ranks) {
        unmatched += rank->unmatched - count_solitary(rank->digest, range);
        if (rank->digest->calls.count + rank->digest->exchanges.count == 0 &&
            analysis->job->world_size > 1)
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
}

static void warn_of_kernels(const struct alignment *alignment)
{
    const struct team *example = NULL;
    size_t count = 0, all = 0;
    VEC_EACH (team, alignment->matching.teams) {
        VEC_EACH (lane, team->lanes) {
            size_t before = count;
            for (size_t i = 0; team_is_by_kernels_alone(team) && i < lane->calls.count; i++, all++)
                count += team->guessed ||
                         !alignment_match_of(alignment, lane->slot, lane->calls.items[i]);
            example = !example && count > before ? team : example;
        }
    }
    if (example && alignment->job->ranks.count > 1)
        WARN(&alignment->job->warnings,
             "%s: %zu of the job's %zu communication kernels that only their names describe, among "
             "them %s, %s.",
             digest_path(&alignment->job->ranks.items[example->lanes.items->slot]), count, all,
             example->name,
             example->guessed ? "line up among ranks that form no known process group"
                              : "do not line up across ranks, so waits in them are not counted");
}

static void count_exchanges(struct analysis *analysis, const struct alignment *alignment,
                            const struct step_range *range)
{
    const struct digest *example = NULL;
    VEC_EACH (digest, alignment->job->ranks) {
        VEC_EACH (call, digest->exchanges) {
            if (!step_range_has(range, call->step) || call->peer == digest->rank ||
                alignment_match_of(alignment, digest - alignment->job->ranks.items, call))
                continue;
            analysis->unmatched_exchanges++;
            example = example ? example : digest;
        }
    }
    if (example && analysis->ranks.count > 1)
        WARN(&alignment->job->warnings,
             "%s: %zu of the job's sends and receives found no partner, so waits in them are not "
             "counted.",
             digest_path(example), analysis->unmatched_exchanges);
}

static void total_waits(struct analysis *analysis, const arrival_vec *arrivals,
                        const struct rank_waits *waits)
{
    int64_t *caused = blame_waits(analysis->job, arrivals);
    VEC_EACH (arrival, *arrivals) {
        bool is_exchange = arrival->collective->op == OP_SEND_RECV;
        analysis->ranks.items[arrival_slot(arrival)].last_arrivals++;
        analysis->matched += !is_exchange;
        analysis->matched_exchanges += is_exchange;
        if (!is_exchange)
            keep_if_among_worst(analysis, arrival);
    }
    for (size_t slot = 0; slot < analysis->ranks.count; slot++) {
        struct rank_result *rank = &analysis->ranks.items[slot];
        rank->wait = intervals_length(&waits[slot].wait);
        rank->exposed_wait = intervals_uncovered_sum(&rank->digest->compute, &waits[slot].wait);
        rank->transfer = intervals_length(&waits[slot].transfer);
        rank->caused_wait = caused[slot];
        if (!waits[slot].takes_part)
            rank->wait = rank->exposed_wait = rank->transfer = rank->caused_wait =
                rank->last_arrivals = UNKNOWN;
    }
    free(caused);
}

static void describe_usual_steps(struct analysis *analysis)
{
    const struct timetable *table = &analysis->table;
    for (size_t slot = 0; slot < analysis->ranks.count; slot++) {
        struct breakdown *usual = &analysis->ranks.items[slot].usual_step;
        size_t count = 0;
        VEC_EACH (period, table->judged) {
            breakdown_add(usual, &analysis->cells[slot * table->periods.count + *period]);
            count += stay_is_present(timetable_stay(table, slot, *period));
        }
        breakdown_divide(usual, count);
    }
}

static void diagnose(struct analysis *analysis, const struct alignment *alignment,
                     const struct step_range *steps, bool with_verdict)
{
    arrival_vec arrivals = arrivals_in(alignment, steps);
    struct rank_waits *waits = waits_by_rank(&arrivals, analysis->ranks.count);
    if (with_verdict)
        total_waits(analysis, &arrivals, waits);
    timetable_make(&analysis->table, alignment, &arrivals, waits, steps);
    analysis->cells = breakdown_make(alignment, &analysis->table, waits);
    waits_free(waits, analysis->ranks.count);
    describe_usual_steps(analysis);

    struct trial trial;
    trial_prepare(&trial, alignment, &analysis->table, analysis->cells, &arrivals);
    analysis->lateness = lateness_by_step(&trial);
    if (with_verdict)
        traffic_measure(&analysis->traffic, &arrivals, trial.time);
    VEC_FREE(arrivals);
    if (with_verdict)
        verdict_decide(analysis, &trial);
    trial_free(&trial);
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

/* Hangs are found by the numbers of collectives, which those of graphs and other libraries lack,
 * and by records of their kernels, which CUPTI may not have given. */
static bool could_hide_hang(const struct digest *digest)
{
    return digest->final.gpu_may_wait ||
           (digest->calls.count && VEC_LAST(digest->calls).sequence == UNKNOWN &&
            digest->groups.items[VEC_LAST(digest->calls).group].on_device);
}

static void weigh_silence(struct analysis *analysis)
{
    int64_t silence = analysis->steps.given ? 0 : hang_final_silence(analysis->job);
    if (silence <= max64(LONG_SILENCE, 3 * max64(analysis->judged.step_time, 0)))
        return;
    analysis->final_silence = silence;
    bool may_hang = false;
    VEC_EACH (digest, analysis->job->ranks)
        may_hang |= could_hide_hang(digest);
    if (may_hang && analysis->hang_finding == HANG_NONE && analysis->stragglers.count == 0 &&
        analysis->doubt == DOUBT_NONE) {
        analysis->verdict = VERDICT_INCONCLUSIVE;
        analysis->doubt = DOUBT_SILENCE;
        analysis->gain = UNKNOWN;
    }
}

void analysis_run(struct analysis *analysis, const struct alignment *alignment,
                  const struct step_range *steps, int64_t hang_after)
{
    struct job *job = alignment->job;
    *analysis = (struct analysis){job, alignment, *steps, .start = alignment->window.start};
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        struct rank_result rank = {.digest = &job->ranks.items[slot]};
        describe_clock(&rank, &alignment->clocks[slot], alignment->window);
        describe_own_time(&rank, alignment, slot, steps);
        rank.gpu = gpu_health_of(rank.digest, steps);
        analysis->unmatched += rank.unmatched;
        VEC_PUSH(analysis->ranks, rank);
    }

    diagnose(analysis, alignment, steps, true);
    analysis->hang_finding = hang_find(&analysis->hang, job, steps, hang_after);
    weigh_silence(analysis);
    if (analysis->hang_finding == HANG_FOUND) {
        analysis->verdict = VERDICT_HANG;
        stragglers_withdraw(analysis);
    }
    describe_usual_gpu(analysis);
    warn_of_gaps(analysis, steps, &job->warnings);
    warn_of_kernels(alignment);
    count_exchanges(analysis, alignment, steps);
}

void analysis_of_steps(struct analysis *analysis, const struct alignment *alignment)
{
    *analysis = (struct analysis){alignment->job, alignment, .start = alignment->window.start};
    VEC_EACH (digest, alignment->job->ranks)
        VEC_PUSH(analysis->ranks, (struct rank_result){.digest = digest});
    diagnose(analysis, alignment, &analysis->steps, false);
}

int64_t analysis_repaired_step(const struct analysis *analysis)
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

const struct straggler **analysis_stragglers_by_slot(const struct analysis *analysis)
{
    const struct straggler **named = xcalloc(analysis->ranks.count, sizeof *named);
    VEC_EACH (straggler, analysis->stragglers)
        named[straggler->digest - analysis->job->ranks.items] = straggler;
    return named;
}

void analysis_free(struct analysis *analysis)
{
    VEC_FREE(analysis->ranks);
    VEC_FREE(analysis->worst);
    stragglers_withdraw(analysis);
    timetable_free(&analysis->table);
    traffic_free(&analysis->traffic);
    free(analysis->cells);
    free(analysis->lateness);
    VEC_FREE(analysis->hang.members);
}
