#include "analysis/windows/run_verdict.h"

#include <math.h>

#include "analysis/steps/thresholds.h"
#include "analysis/verdict.h"

static void add_unjudged(struct unjudged_steps *sum, const struct unjudged_steps *more)
{
    if (more->has_long_step == sum->has_long_step ? more->longest_length > sum->longest_length
                                                  : more->has_long_step)
        *sum = *more;
}

void run_verdict_add(struct verdict_sums *sums, struct analysis *run, const struct analysis *window)
{
    const struct judged *more = &window->judged;
    struct judged *judged = &run->judged;
    bool is_judged = window->table.judged.count > 0;
    double time = is_judged ? (double)more->time : 0;
    /* A window with nothing to judge gives the reason only if all are so. */
    sums->by_reason[window->reason] += is_judged ? time : 1e-9;
    sums->wait += time * more->wait_share;
    sums->transfer += time * more->transfer_share;
    sums->skew += time * more->skew_share;
    sums->unjudged_excess += (double)window->unjudged.excess;
    add_unjudged(&run->unjudged, &window->unjudged);
    judged->time = add_clamped(judged->time, is_judged ? more->time : 0, MAX_TIME);
    judged->steps += more->steps;
    judged->warm_up_steps += more->warm_up_steps;
    judged->collectives += more->collectives;
    judged->slices += more->slices;
    if (window->stall.arrival.collective && window->stall.wait > run->stall.wait) {
        run->stall = window->stall;
        run->stall.arrival.collective =
            copies_of_collective(&run->copies, window->stall.arrival.collective);
    }
}

void run_verdict_measure(const struct verdict_sums *sums, struct analysis *run,
                         const struct run_table *table)
{
    struct judged *judged = &run->judged;
    judged->time = max64(judged->time, 1);
    judged->step_time = judged->steps ? judged->time / (int64_t)judged->steps : UNKNOWN;
    judged->slices_are_steps = table->source != STEPS_NONE && judged->steps >= MIN_REPEATS;
    judged->slices = judged->slices_are_steps ? judged->steps : judged->slices;
    judged->wait_share = sums->wait / (double)judged->time;
    judged->transfer_share = sums->transfer / (double)judged->time;
    judged->skew_share = sums->skew / (double)judged->time;
}

/* A wait that is a stall in its window may be none in the run. */
static bool stall_matters(const struct analysis *run)
{
    VEC_EACH (finding, run->findings.list)
        VEC_EACH (straggler, finding->stragglers)
            if ((*straggler)->candidate.is_lone &&
                (*straggler)->candidate.rank_index == arrival_rank_index(&run->stall.arrival))
                return true;
    return run->stall.wait >= SHORTEST_STALL &&
           (double)run->stall.wait >= STALL_SHARE * (double)run->judged.time;
}

/* Steps that a damaged file lacks are judged in no window. */
static bool lacks_many_steps(const struct analysis *run, const struct run_table *table)
{
    bool is_damaged = false;
    VEC_EACH (summary, run->job->ranks)
        is_damaged |= summary->integrity != FILE_INTACT;
    double lacking =
        (double)table->chosen - (double)(table->judged + table->warm_up + table->unsampled);
    return is_damaged && lacking > 1 + MAX_UNMATCHED_SHARE * (double)table->chosen;
}

static enum inconclusive_reason reason_of(const struct verdict_sums *sums,
                                          const struct analysis *run, const struct run_table *table)
{
    enum inconclusive_reason commonest = REASON_SINGLE_RANK;
    double in_doubt = 0, all = 0;
    for (enum inconclusive_reason reason = 0; reason < REASON_COUNT; reason++) {
        all += sums->by_reason[reason];
        if (reason == REASON_NONE || reason == REASON_UNJUDGED_STEPS)
            continue;
        in_doubt += sums->by_reason[reason];
        commonest = sums->by_reason[reason] > sums->by_reason[commonest] ? reason : commonest;
    }
    return in_doubt > MAX_UNMATCHED_SHARE * all ? commonest
           : lacks_many_steps(run, table)       ? REASON_DAMAGE
           : run->unjudged.excess               ? REASON_UNJUDGED_STEPS
                                                : REASON_NONE;
}

void run_verdict_decide(const struct verdict_sums *sums, struct analysis *run,
                        const struct run_table *table)
{
    if (run->stall.arrival.collective && !stall_matters(run))
        run->stall = (struct stall){0};
    double length =
        (double)run->judged.time / fmax((double)table->judged, 1) * (double)table->chosen;
    run->unjudged.excess =
        sums->unjudged_excess > STALL_SHARE * length ? to_time(sums->unjudged_excess) : 0;
    verdict_set(run, reason_of(sums, run, table));
}
