#include "analysis/verdict.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

#define SOME_HIDDEN_SHARE 0.01 /* of the judged time */

#define MIN_COLLECTIVES 3

/* The share that is unmatched, of the calls made while all ranks were traced. */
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
                    (*call)->end <= shared.end && alignment_owns(alignment, (*call)->start)) {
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
    return untimed >= MIN_COLLECTIVES;
}

static enum integrity worst_integrity(const struct job *job)
{
    enum integrity worst = FILE_INTACT;
    VEC_EACH (summary, job->ranks)
        worst = integrity_worse(worst, summary->integrity);
    return worst;
}

/* The greatest share of any rank's calls in the judged steps that is unmatched. The first `allowed`
 * do not count. */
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

/* A damaged file is unusable if over 2% of any rank's calls are unmatched: it has lost more records
 * than its reader could count. */
static bool is_unusable(const struct rank_summary *summary, double unmatched_share)
{
    return summary->integrity == FILE_UNUSABLE ||
           (summary->integrity != FILE_INTACT && unmatched_share > NEGLIGIBLE_SHARE);
}

/* Whether the named ranks are all the ranks of one host. */
static bool names_one_host(const struct analysis *analysis)
{
    const char *host = analysis->stragglers.items->summary->host;
    size_t named = 0, all = 0;
    VEC_EACH (straggler, analysis->stragglers)
        named += host && straggler->summary->host && strcmp(straggler->summary->host, host) == 0;
    VEC_EACH (summary, analysis->job->ranks)
        all += host && summary->host && strcmp(summary->host, host) == 0;
    return named == analysis->stragglers.count && named == all;
}

/* Lost records look like a fault of that rank, and in a pipeline like one of the next stage. Ranks
 * with intact files can still be named, but the job cannot be called healthy. */
static bool damage_may_mislead(const struct analysis *analysis, const struct step_set *set)
{
    const struct job *job = analysis->job;
    /* Of several late ranks, some may only have waited for another in an unseen receive. */
    if (job_provides(job, MAY_LACK_MESSAGES) && analysis->stragglers.count > 1 &&
        !names_one_host(analysis))
        return true;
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
               (double)analysis->unmatched > MAX_UNMATCHED_SHARE * (double)calls ||
               (double)(chosen - judged) > 1 + MAX_UNMATCHED_SHARE * (double)chosen;
    if (!set->slices_are_steps && chosen > 2 * judged)
        return true;
    VEC_EACH (straggler, analysis->stragglers)
        if (is_unusable(straggler->summary, unmatched_share))
            return true;
    /* The named ranks are slow only beside the rest. */
    return unusable && (set->peers.is_pipeline ||
                        2 * unusable >= job->ranks.count - analysis->stragglers.count);
}

/* How much waiting a rank's unmatched communication kernels may hide. No wait can be measured in
 * them. */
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
        size_t step = summary->groups.items[call->group].is_from_kernel_names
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
    bool are_many = (double)in_judged > MAX_UNMATCHED_SHARE * (double)kernels;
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
    return share > ROTATING_SHARE                                                 ? HIDDEN_MUCH
           : are_many || share > SOME_HIDDEN_SHARE || summary->sums_communication ? HIDDEN_SOME
                                                                                  : HIDDEN_NONE;
}

static bool hides_waits(const struct step_set *set, enum hidden_waits least)
{
    for (size_t rank_index = 0; rank_index < set->alignment->job->ranks.count; rank_index++)
        if (hidden_waits_of(set, rank_index) >= least)
            return true;
    return false;
}

/* Why the ranks cannot be compared at all. */
static enum inconclusive_reason reason_against_comparing(const struct step_set *set)
{
    const struct alignment *alignment = set->alignment;
    if (job_provides(alignment->job, LACKS_CALL_TIMES))
        return REASON_NO_CALL_TIMES;
    if (alignment->job->ranks.count == 1)
        return REASON_SINGLE_RANK;
    if (set->arrivals.count < MIN_COLLECTIVES)
        return hides_waits(set, HIDDEN_SOME) ? REASON_COMM_KERNELS
               : lacks_times(alignment->job) ? REASON_UNTIMED
                                             : REASON_FEW_COLLECTIVES;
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

/* Why it cannot be said that no rank is at fault. */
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
            (double)clock_likely_error(&set->alignment->clocks[rank - analysis->ranks.items]) >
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
    if (analysis->unjudged.excess)
        return REASON_UNJUDGED_STEPS;
    /* A stall can cost records, but that does not make the stall less certain. */
    if (analysis->stall.arrival.collective)
        return REASON_NONE;
    if ((int64_t)analysis->unmatched * 5 > calls * 4 ||
        share_unmatched_together(set->alignment) > MAX_UNMATCHED_SHARE)
        return REASON_FEW_COLLECTIVES;
    return unmatched_share > MAX_UNMATCHED_SHARE ? REASON_UNMATCHED_TIME : REASON_NONE;
}

static void withdraw(struct analysis *analysis, enum finding_needs needs)
{
    findings_withdraw(&analysis->findings, needs);
    analysis->stragglers = analysis->findings.stragglers.named;
    analysis->gain = analysis->findings.stragglers.gain;
}

static enum verdict verdict_of(const struct analysis *analysis)
{
    if (analysis->stragglers.count)
        return VERDICT_STRAGGLER;
    if (analysis->judged.skew_share >= ROTATING_SHARE || analysis->stall.arrival.collective)
        return VERDICT_ROTATING;
    return analysis->judged.transfer_share >= TRANSFER_SHARE ? VERDICT_TRANSFER : VERDICT_BALANCED;
}

static bool is_in_doubt(enum inconclusive_reason reason)
{
    return reason != REASON_NONE && reason != REASON_UNJUDGED_STEPS;
}

static void withdraw_for_reason(struct analysis *analysis, enum inconclusive_reason reason)
{
    /* A reason not to name a slow rank also holds for one that stalled. */
    if (is_in_doubt(reason)) {
        analysis->stall = (struct stall){0};
        withdraw(analysis, reason == REASON_CLOCKS ? NEEDS_SOME_PEERS : NEEDS_ALL_PEERS);
    }
    /* Lost records look like idle time, and so like a slow host or loader. */
    if (worst_integrity(analysis->job) == FILE_UNUSABLE && analysis->stragglers.count == 0)
        withdraw(analysis, NEEDS_OWN_TIMES);
}

/* A rank that paused too rarely to be named is given as the stall. */
static struct stall stall_of_findings(const struct analysis *analysis, const struct step_set *set)
{
    VEC_EACH (finding, analysis->findings.list)
        VEC_EACH (straggler, finding->stragglers)
            if ((*straggler)->candidate.is_lone)
                return stall_of_rank(set, (*straggler)->candidate.rank_index);
    return (struct stall){0};
}

void verdict_decide(struct analysis *analysis, const struct step_set *set,
                    const struct suspects *suspects)
{
    enum inconclusive_reason reason = reason_against_comparing(set);
    findings_detect(&analysis->findings, set, &analysis->traffic,
                    reason != REASON_NONE                ? NEEDS_OWN_TIMES
                    : analysis->job->missing_ranks.count ? NEEDS_SOME_PEERS
                                                         : NEEDS_ALL_PEERS,
                    suspects);
    analysis->stragglers = analysis->findings.stragglers.named;
    analysis->gain = analysis->findings.stragglers.gain;
    analysis->stall = stall_find(set);
    analysis->unjudged = unjudged_steps_measure(set, &analysis->stall);
    if (reason == REASON_NONE && damage_may_mislead(analysis, set)) {
        reason = REASON_DAMAGE;
        withdraw(analysis, NEEDS_SOME_PEERS);
    } else if (reason == REASON_NONE && analysis->stragglers.count == 0) {
        reason = reason_against_clearing(analysis, set);
        if (reason == REASON_NONE && analysis->findings.stragglers.is_cut_by_clocks)
            reason = REASON_CLOCKS;
        analysis->gain = reason == REASON_NONE ? 0 : UNKNOWN;
    }
    withdraw_for_reason(analysis, reason);
    if (!is_in_doubt(reason) && !analysis->stall.arrival.collective)
        analysis->stall = stall_of_findings(analysis, set);
    analysis->reason = reason;
    analysis->verdict = reason == REASON_NONE ? verdict_of(analysis) : VERDICT_INCONCLUSIVE;
}

void verdict_set(struct analysis *analysis, enum inconclusive_reason reason)
{
    analysis->stragglers = analysis->findings.stragglers.named;
    reason = analysis->stragglers.count ? REASON_NONE : reason;
    analysis->gain = analysis->stragglers.count ? analysis->findings.stragglers.gain
                     : reason == REASON_NONE    ? 0
                                                : UNKNOWN;
    withdraw_for_reason(analysis, reason);
    analysis->reason = reason;
    analysis->verdict = reason == REASON_NONE ? verdict_of(analysis) : VERDICT_INCONCLUSIVE;
}

void verdict_set_hang(struct analysis *analysis)
{
    analysis->verdict = VERDICT_HANG;
    withdraw(analysis, NEEDS_OWN_TIMES);
}
