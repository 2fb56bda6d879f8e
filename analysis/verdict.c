#include "analysis/verdict.h"

#include <math.h>

#include "analysis/findings/stragglers.h"
#include "analysis/replay/replay.h"

/* Shares of the judged time. */
#define ROTATING_SHARE 0.05
#define TRANSFER_SHARE 0.20
#define NOTABLE_SHARE 0.01

#define FEWEST_COLLECTIVES 3
#define MOST_UNMATCHED_SHARE 0.1 /* beyond which a late rank may be hidden */

static void describe_judged(struct analysis *analysis, const struct step_set *set)
{
    const struct step_table *table = set->table;
    struct judged *judged = &analysis->judged;
    double wait = 0, transfer = 0, time = 0;
    VEC_EACH (rank, analysis->ranks) {
        bool counts = rank->wait != UNKNOWN;
        wait += counts ? (double)rank->usual_step.parts[PART_WAIT] : 0;
        transfer += counts ? (double)rank->usual_step.parts[PART_TRANSFER] : 0;
        time += counts ? (double)breakdown_length(&rank->usual_step) : 0;
    }
    size_t steps = table->source == STEPS_NONE ? 0 : table->judged.count;
    *judged = (struct judged){.time = set->time,
                              .step_time = steps ? set->time / (int64_t)steps : UNKNOWN,
                              .steps = steps,
                              .warm_up_steps = table->warm_up,
                              .collectives = set->arrivals.count,
                              .slices = set->slice_count,
                              .slices_are_steps = set->slices_are_steps,
                              .is_pipeline = set->peers.is_pipeline,
                              .wait_share = wait / fmax(time, 1),
                              .transfer_share = transfer / fmax(time, 1)};
    /* The stages of a pipeline wait for each other by design. */
    judged->skew_share =
        judged->is_pipeline
            ? fmin((double)excess_by_turns(set) / (double)set->time, judged->wait_share)
            : judged->wait_share;
}

/* Of the calls made while all ranks were traced. */
static double share_unmatched_together(const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    struct interval shared = {INT64_MIN, INT64_MAX};
    VEC_EACH (summary, job->ranks)
        if (summary->calls.count)
            shared = (struct interval){max64(shared.start, summary->window.start),
                                       min64(shared.end, summary->window.end)};
    double calls = 0, unmatched = 0;
    VEC_EACH (comm, alignment->matching.comms)
        VEC_EACH (member, comm->members)
            VEC_EACH (call, member->calls)
                if (comm->members.count > 1 && (*call)->start >= shared.start &&
                    (*call)->end <= shared.end) {
                    calls++;
                    unmatched += !alignment_match_of(alignment, member->rank_index, *call);
                }
    return unmatched / fmax(calls, 1);
}

static bool lacks_times(const struct job *job)
{
    size_t untimed = 0;
    VEC_EACH (summary, job->ranks) {
        untimed += summary->unexplained.count;
        VEC_EACH (call, summary->calls)
            untimed += call->end == UNKNOWN && summary->groups.items[call->group].on_device;
    }
    return untimed >= FEWEST_COLLECTIVES;
}

static enum integrity worst_integrity(const struct job *job)
{
    enum integrity worst = FILE_INTACT;
    VEC_EACH (summary, job->ranks)
        worst = integrity_worse(worst, summary->integrity);
    return worst;
}

/* The greatest share of a rank's calls in the judged steps that found no partner. */
static double worst_unmatched_share(const struct step_set *set, int allowed)
{
    double worst = 0;
    for (size_t rank_index = 0; rank_index < set->alignment->job->ranks.count; rank_index++) {
        double calls = 1, unmatched = -allowed;
        VEC_EACH (step, set->table->judged) {
            calls += (double)set->cells[step_set_index(set, rank_index, *step)].calls;
            unmatched += (double)set->cells[step_set_index(set, rank_index, *step)].unmatched_calls;
        }
        worst = fmax(worst, unmatched / calls);
    }
    return worst;
}

/* A nicked file has lost more than it can tell, if its peers' calls find no partners. */
static bool is_unusable(const struct rank_summary *summary, double unmatched_share)
{
    return summary->integrity == FILE_UNUSABLE ||
           (summary->integrity != FILE_INTACT && unmatched_share > NEGLIGIBLE_SHARE);
}

/* What a rank has lost looks like a fault of its own, and in a pipeline like one of the next stage.
 * Sound ranks can still be named, but nobody can be cleared. */
static bool damage_may_mislead(const struct analysis *analysis, const struct step_set *set)
{
    const struct job *job = analysis->job;
    if (worst_integrity(job) == FILE_INTACT)
        return false;
    double unmatched_share = worst_unmatched_share(set, analysis->stragglers.count > 0);
    size_t unusable = 0, calls = 0;
    VEC_EACH (summary, job->ranks) {
        unusable += is_unusable(summary, unmatched_share);
        calls += summary->calls.count;
    }
    size_t chosen = 0, judged = set->table->judged.count + set->table->warm_up;
    VEC_EACH (step, set->table->steps)
        chosen += step->chosen;
    if (analysis->stragglers.count == 0)
        return unusable || worst_integrity(job) == FILE_LACKS_STEPS ||
               (double)analysis->unmatched > MOST_UNMATCHED_SHARE * (double)calls ||
               (double)(chosen - judged) > 1 + MOST_UNMATCHED_SHARE * (double)chosen;
    if (!set->slices_are_steps && chosen > 2 * judged)
        return true;
    VEC_EACH (straggler, analysis->stragglers)
        if (is_unusable(straggler->summary, unmatched_share))
            return true;
    return unusable && (set->peers.is_pipeline || 2 * unusable >= job->ranks.count);
}

/* What a rank's communication kernels may hide, as no wait can be measured in them. */
enum hidden_waits {
    HIDDEN_NONE,
    HIDDEN_SOME,
    HIDDEN_MUCH
};

static enum hidden_waits hidden_waits_of(const struct step_set *set, size_t rank_index)
{
    const struct rank_summary *summary = &set->alignment->job->ranks.items[rank_index];
    interval_set unmatched = {0};
    size_t kernels = 0, in_judged = 0;
    VEC_EACH (call, summary->calls) {
        size_t step = summary->groups.items[call->group].by_kernels_alone
                          ? step_table_step_at(set->table, rank_index, call->start)
                          : NO_STEP;
        if (step == NO_STEP || !set->table->steps.items[step].judged)
            continue;
        kernels++;
        if (!alignment_match_of(set->alignment, rank_index, call)) {
            intervals_add(&unmatched, call->start, call->end);
            in_judged++;
        }
    }
    bool are_many = (double)in_judged > MOST_UNMATCHED_SHARE * (double)kernels;
    VEC_EACH (kernel, summary->unexplained) {
        size_t step = step_table_step_at(set->table, rank_index, kernel->start);
        if (step != NO_STEP && set->table->steps.items[step].judged) {
            intervals_add(&unmatched, kernel->start, kernel->end);
            are_many = true;
        }
    }
    intervals_normalise(&unmatched);
    double share =
        (double)intervals_uncovered_sum(&summary->compute, &unmatched) / (double)set->time;
    VEC_FREE(unmatched);
    return share > ROTATING_SHARE                                             ? HIDDEN_MUCH
           : are_many || share > NOTABLE_SHARE || summary->sums_communication ? HIDDEN_SOME
                                                                              : HIDDEN_NONE;
}

static bool hides_waits(const struct step_set *set, enum hidden_waits least)
{
    for (size_t rank_index = 0; rank_index < set->alignment->job->ranks.count; rank_index++)
        if (hidden_waits_of(set, rank_index) >= least)
            return true;
    return false;
}

/* What keeps us from any verdict. */
static enum inconclusive_reason reason_against_comparing(const struct alignment *alignment,
                                                         const struct step_set *set)
{
    VEC_EACH (arrival, set->arrivals)
        if (arrival->collective->comm->guessed)
            return comm_is_by_kernels_alone(arrival->collective->comm) ? REASON_COMM_KERNELS
                                                                       : REASON_GROUPS;
    /* The files are then likely from different runs, and the matches are accidents. */
    if (share_unmatched_together(alignment) > 0.5)
        return alignment->job->missing_ranks.count ? REASON_MISSING_MEMBERS
                                                   : REASON_FEW_COLLECTIVES;
    return hides_waits(set, HIDDEN_MUCH) ? REASON_COMM_KERNELS : REASON_NONE;
}

/* What keeps us from saying that no rank is at fault. */
static enum inconclusive_reason reason_against_clearing(const struct analysis *analysis,
                                                        const struct step_set *set)
{
    const struct judged *judged = &analysis->judged;
    int64_t iteration =
        judged->time / (int64_t)(judged->steps ? judged->steps : judged->collectives);
    int64_t calls = 0;
    double unmatched_share = 0;
    if (analysis->job->missing_ranks.count)
        return REASON_MISSING_MEMBERS;
    VEC_EACH (arrival, set->arrivals)
        if (arrival->collective->comm->incomplete)
            return REASON_MISSING_MEMBERS;
    VEC_EACH (rank, analysis->ranks) {
        if (rank->wait == UNKNOWN)
            return REASON_MISSING_MEMBERS;
        if (rank->clock_uncertainty == UNKNOWN ||
            (double)rank->clock_uncertainty >
                (double)iteration * fmax(ROTATING_SHARE, judged->wait_share))
            return REASON_CLOCKS;
        calls += rank->call_count;
        unmatched_share =
            fmax(unmatched_share, (double)rank->usual_step.parts[PART_UNMATCHED] /
                                      fmax((double)breakdown_length(&rank->usual_step), 1));
    }
    if (set->peers.is_pipeline && !replay_is_possible(set))
        return REASON_PIPELINE;
    if (hides_waits(set, HIDDEN_SOME))
        return REASON_COMM_KERNELS;
    if (analysis->stalls.unjudged_excess)
        return REASON_UNJUDGED_STEPS;
    /* The records that a stall has cost do not make it less certain. */
    if (analysis->stalls.collective)
        return REASON_NONE;
    if ((int64_t)analysis->unmatched * 5 > calls * 4 ||
        share_unmatched_together(set->alignment) > MOST_UNMATCHED_SHARE)
        return REASON_FEW_COLLECTIVES;
    return unmatched_share > MOST_UNMATCHED_SHARE ? REASON_UNMATCHED_TIME : REASON_NONE;
}

static void judge(struct analysis *analysis, const struct step_set *set)
{
    analysis->reason = reason_against_comparing(set->alignment, set);
    if (analysis->reason != REASON_NONE)
        return;
    bool hidden_by_clocks = stragglers_name(analysis, set);
    if (damage_may_mislead(analysis, set)) {
        analysis->reason = REASON_DAMAGE;
        stragglers_withdraw(analysis);
    } else if (analysis->stragglers.count == 0) {
        analysis->reason = reason_against_clearing(analysis, set);
        if (analysis->reason == REASON_NONE && hidden_by_clocks)
            analysis->reason = REASON_CLOCKS;
    }
    if (analysis->stragglers.count == 0)
        analysis->gain = analysis->reason == REASON_NONE ? 0 : UNKNOWN;
    const struct judged *judged = &analysis->judged;
    analysis->verdict = analysis->reason != REASON_NONE ? VERDICT_INCONCLUSIVE
                        : analysis->stragglers.count    ? VERDICT_STRAGGLER
                        : judged->skew_share >= ROTATING_SHARE || analysis->stalls.collective
                            ? VERDICT_ROTATING
                        : judged->transfer_share >= TRANSFER_SHARE ? VERDICT_TRANSFER
                                                                   : VERDICT_BALANCED;
}

void verdict_decide(struct analysis *analysis, const struct step_set *set)
{
    describe_judged(analysis, set);
    analysis->stalls = stalls_find(set);
    analysis->gain = UNKNOWN;
    analysis->verdict = VERDICT_INCONCLUSIVE;
    if (analysis->ranks.count > 1 && set->arrivals.count >= FEWEST_COLLECTIVES) {
        judge(analysis, set);
    } else {
        analysis->reason = analysis->ranks.count == 1      ? REASON_SINGLE_RANK
                           : hides_waits(set, HIDDEN_SOME) ? REASON_COMM_KERNELS
                           : lacks_times(analysis->job)    ? REASON_UNTIMED
                                                           : REASON_FEW_COLLECTIVES;
    }
    /* What keeps us from naming a straggler keeps us from naming this rank too. */
    if (analysis->reason != REASON_NONE && analysis->reason != REASON_UNJUDGED_STEPS)
        analysis->stalls.collective = NULL;
}
