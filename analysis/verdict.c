#include "analysis/verdict.h"

#include <math.h>

#include "analysis/findings/stragglers.h"
#include "analysis/replay/replay.h"

/* Shares of the judged time. */
#define ROTATING_SHARE 0.05
#define TRANSFER_SHARE 0.20
#define TRIFLING_SHARE 0.01

#define FEWEST_COLLECTIVES 3
#define MOST_UNMATCHED_SHARE 0.1 /* beyond which a late rank may be hidden */

static void describe_judged(struct analysis *analysis, const struct trial *trial)
{
    const struct timetable *table = trial->table;
    struct judged *judged = &analysis->judged;
    double wait = 0, transfer = 0, time = 0;
    VEC_EACH (rank, analysis->ranks) {
        bool counts = rank->wait != UNKNOWN;
        wait += counts ? (double)rank->usual_step.parts[PART_WAIT] : 0;
        transfer += counts ? (double)rank->usual_step.parts[PART_TRANSFER] : 0;
        time += counts ? (double)breakdown_length(&rank->usual_step) : 0;
    }
    size_t steps = table->source == STEPS_NONE ? 0 : table->judged.count;
    *judged = (struct judged){.time = trial->time,
                              .step_time = steps ? trial->time / (int64_t)steps : UNKNOWN,
                              .steps = steps,
                              .warm_up_steps = table->warm_up,
                              .collectives = trial->arrivals.count,
                              .slices = trial->slice_count,
                              .slices_are_steps = trial->slices_are_steps,
                              .is_pipeline = trial->peers.is_pipeline,
                              .wait_share = wait / fmax(time, 1),
                              .transfer_share = transfer / fmax(time, 1)};
    /* The stages of a pipeline wait for each other by design. */
    judged->skew_share =
        judged->is_pipeline
            ? fmin((double)suspects_passing_excess(trial) / (double)trial->time, judged->wait_share)
            : judged->wait_share;
}

/* Of the calls made while all ranks were traced. */
static double share_unmatched_together(const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    struct interval shared = {INT64_MIN, INT64_MAX};
    VEC_EACH (digest, job->ranks)
        if (digest->calls.count)
            shared = (struct interval){max64(shared.start, digest->window.start),
                                       min64(shared.end, digest->window.end)};
    double calls = 0, unmatched = 0;
    VEC_EACH (team, alignment->matching.teams)
        VEC_EACH (lane, team->lanes)
            VEC_EACH (call, lane->calls)
                if (team->lanes.count > 1 && (*call)->start >= shared.start &&
                    (*call)->end <= shared.end) {
                    calls++;
                    unmatched += !alignment_match_of(alignment, lane->slot, *call);
                }
    return unmatched / fmax(calls, 1);
}

static bool lacks_times(const struct job *job)
{
    size_t untimed = 0;
    VEC_EACH (digest, job->ranks) {
        untimed += digest->unexplained.count;
        VEC_EACH (call, digest->calls)
            untimed += call->end == UNKNOWN && digest->groups.items[call->group].on_device;
    }
    return untimed >= FEWEST_COLLECTIVES;
}

static enum soundness worst_soundness(const struct job *job)
{
    enum soundness worst = FILE_INTACT;
    VEC_EACH (digest, job->ranks)
        worst = soundness_worse(worst, digest->soundness);
    return worst;
}

/* The greatest share of a rank's calls in the judged steps that found no partner. */
static double worst_unmatched_share(const struct trial *trial, int forgiven)
{
    double worst = 0;
    for (size_t slot = 0; slot < trial->alignment->job->ranks.count; slot++) {
        double calls = 1, unmatched = -forgiven;
        VEC_EACH (period, trial->table->judged) {
            calls += (double)trial->cells[trial_index(trial, slot, *period)].calls;
            unmatched += (double)trial->cells[trial_index(trial, slot, *period)].unmatched_calls;
        }
        worst = fmax(worst, unmatched / calls);
    }
    return worst;
}

/* A nicked file has lost more than it can tell, if its peers' calls find no partners. */
static bool is_spoilt(const struct digest *digest, double unmatched_share)
{
    return digest->soundness == FILE_SPOILT ||
           (digest->soundness != FILE_INTACT && unmatched_share > NEGLIGIBLE_SHARE);
}

/* What a rank has lost looks like a fault of its own, and in a pipeline like one of the next stage.
 * Sound ranks can still be named, but nobody can be cleared. */
static bool damage_may_mislead(const struct analysis *analysis, const struct trial *trial)
{
    const struct job *job = analysis->job;
    if (worst_soundness(job) == FILE_INTACT)
        return false;
    double unmatched_share = worst_unmatched_share(trial, analysis->stragglers.count > 0);
    size_t spoilt = 0, calls = 0;
    VEC_EACH (digest, job->ranks) {
        spoilt += is_spoilt(digest, unmatched_share);
        calls += digest->calls.count;
    }
    size_t chosen = 0, judged = trial->table->judged.count + trial->table->warm_up;
    VEC_EACH (period, trial->table->periods)
        chosen += period->chosen;
    if (analysis->stragglers.count == 0)
        return spoilt || worst_soundness(job) == FILE_LACKS_STEPS ||
               (double)analysis->unmatched > MOST_UNMATCHED_SHARE * (double)calls ||
               (double)(chosen - judged) > 1 + MOST_UNMATCHED_SHARE * (double)chosen;
    if (!trial->slices_are_steps && chosen > 2 * judged)
        return true;
    VEC_EACH (straggler, analysis->stragglers)
        if (is_spoilt(straggler->digest, unmatched_share))
            return true;
    return spoilt && (trial->peers.is_pipeline || 2 * spoilt >= job->ranks.count);
}

/* What a rank's communication kernels may hide, as no wait can be measured in them. */
enum hidden_waits {
    HIDDEN_NONE,
    HIDDEN_SOME,
    HIDDEN_MUCH
};

static enum hidden_waits hidden_waits_of(const struct trial *trial, size_t slot)
{
    const struct digest *digest = &trial->alignment->job->ranks.items[slot];
    interval_set unmatched = {0};
    size_t kernels = 0, in_judged = 0;
    VEC_EACH (call, digest->calls) {
        size_t period = digest->groups.items[call->group].by_kernels_alone
                            ? timetable_period_at(trial->table, slot, call->start)
                            : NO_PERIOD;
        if (period == NO_PERIOD || !trial->table->periods.items[period].judged)
            continue;
        kernels++;
        if (!alignment_match_of(trial->alignment, slot, call)) {
            intervals_add(&unmatched, call->start, call->end);
            in_judged++;
        }
    }
    bool are_many = (double)in_judged > MOST_UNMATCHED_SHARE * (double)kernels;
    VEC_EACH (kernel, digest->unexplained) {
        size_t period = timetable_period_at(trial->table, slot, kernel->start);
        if (period != NO_PERIOD && trial->table->periods.items[period].judged) {
            intervals_add(&unmatched, kernel->start, kernel->end);
            are_many = true;
        }
    }
    intervals_normalise(&unmatched);
    double share =
        (double)intervals_uncovered_sum(&digest->compute, &unmatched) / (double)trial->time;
    VEC_FREE(unmatched);
    return share > ROTATING_SHARE                                             ? HIDDEN_MUCH
           : are_many || share > TRIFLING_SHARE || digest->sums_communication ? HIDDEN_SOME
                                                                              : HIDDEN_NONE;
}

static bool hides_waits(const struct trial *trial, enum hidden_waits least)
{
    for (size_t slot = 0; slot < trial->alignment->job->ranks.count; slot++)
        if (hidden_waits_of(trial, slot) >= least)
            return true;
    return false;
}

/* What keeps us from any verdict. */
static enum doubt doubt_of_method(const struct alignment *alignment, const struct trial *trial)
{
    VEC_EACH (arrival, trial->arrivals)
        if (arrival->collective->team->guessed)
            return team_is_by_kernels_alone(arrival->collective->team) ? DOUBT_COMM_KERNELS
                                                                       : DOUBT_GROUPS;
    /* The files are then likely from different runs, and the matches are accidents. */
    if (share_unmatched_together(alignment) > 0.5)
        return alignment->job->missing_ranks.count ? DOUBT_MISSING_MEMBERS : DOUBT_FEW_COLLECTIVES;
    return hides_waits(trial, HIDDEN_MUCH) ? DOUBT_COMM_KERNELS : DOUBT_NONE;
}

/* What keeps us from saying that no rank is at fault. */
static enum doubt doubt_of_innocence(const struct analysis *analysis, const struct trial *trial)
{
    const struct judged *judged = &analysis->judged;
    int64_t iteration =
        judged->time / (int64_t)(judged->steps ? judged->steps : judged->collectives);
    int64_t calls = 0;
    double unmatched_share = 0;
    if (analysis->job->missing_ranks.count)
        return DOUBT_MISSING_MEMBERS;
    VEC_EACH (arrival, trial->arrivals)
        if (arrival->collective->team->incomplete)
            return DOUBT_MISSING_MEMBERS;
    VEC_EACH (rank, analysis->ranks) {
        if (rank->wait == UNKNOWN)
            return DOUBT_MISSING_MEMBERS;
        if (rank->clock_uncertainty == UNKNOWN ||
            (double)rank->clock_uncertainty >
                (double)iteration * fmax(ROTATING_SHARE, judged->wait_share))
            return DOUBT_CLOCKS;
        calls += rank->call_count;
        unmatched_share =
            fmax(unmatched_share, (double)rank->usual_step.parts[PART_UNMATCHED] /
                                      fmax((double)breakdown_length(&rank->usual_step), 1));
    }
    if (trial->peers.is_pipeline && !replay_is_possible(trial))
        return DOUBT_PIPELINE;
    if (hides_waits(trial, HIDDEN_SOME))
        return DOUBT_COMM_KERNELS;
    if (analysis->stalls.unjudged_excess)
        return DOUBT_UNJUDGED_STEPS;
    /* The records that a stall has cost do not make it less certain. */
    if (analysis->stalls.collective)
        return DOUBT_NONE;
    if ((int64_t)analysis->unmatched * 5 > calls * 4 ||
        share_unmatched_together(trial->alignment) > MOST_UNMATCHED_SHARE)
        return DOUBT_FEW_COLLECTIVES;
    return unmatched_share > MOST_UNMATCHED_SHARE ? DOUBT_UNMATCHED_TIME : DOUBT_NONE;
}

static void judge(struct analysis *analysis, const struct trial *trial)
{
    analysis->doubt = doubt_of_method(trial->alignment, trial);
    if (analysis->doubt != DOUBT_NONE)
        return;
    bool hidden_by_clocks = stragglers_name(analysis, trial);
    if (damage_may_mislead(analysis, trial)) {
        analysis->doubt = DOUBT_DAMAGE;
        stragglers_withdraw(analysis);
    } else if (analysis->stragglers.count == 0) {
        analysis->doubt = doubt_of_innocence(analysis, trial);
        if (analysis->doubt == DOUBT_NONE && hidden_by_clocks)
            analysis->doubt = DOUBT_CLOCKS;
    }
    if (analysis->stragglers.count == 0)
        analysis->gain = analysis->doubt == DOUBT_NONE ? 0 : UNKNOWN;
    const struct judged *judged = &analysis->judged;
    analysis->verdict = analysis->doubt != DOUBT_NONE ? VERDICT_INCONCLUSIVE
                        : analysis->stragglers.count  ? VERDICT_STRAGGLER
                        : judged->skew_share >= ROTATING_SHARE || analysis->stalls.collective
                            ? VERDICT_ROTATING
                        : judged->transfer_share >= TRANSFER_SHARE ? VERDICT_TRANSFER
                                                                   : VERDICT_BALANCED;
}

void verdict_decide(struct analysis *analysis, const struct trial *trial)
{
    describe_judged(analysis, trial);
    analysis->stalls = stalls_find(trial);
    analysis->gain = UNKNOWN;
    analysis->verdict = VERDICT_INCONCLUSIVE;
    if (analysis->ranks.count > 1 && trial->arrivals.count >= FEWEST_COLLECTIVES) {
        judge(analysis, trial);
    } else {
        analysis->doubt = analysis->ranks.count == 1        ? DOUBT_SINGLE_RANK
                          : hides_waits(trial, HIDDEN_SOME) ? DOUBT_COMM_KERNELS
                          : lacks_times(analysis->job)      ? DOUBT_UNTIMED
                                                            : DOUBT_FEW_COLLECTIVES;
    }
    /* What keeps us from naming a straggler keeps us from naming this rank too. */
    if (analysis->doubt != DOUBT_NONE && analysis->doubt != DOUBT_UNJUDGED_STEPS)
        analysis->stalls.collective = NULL;
}
