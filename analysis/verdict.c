#include "analysis/verdict.h"

#include <math.h>

#include "analysis/replay.h"
#include "analysis/stragglers.h"

/* Shares of the judged time. */
#define ROTATING_SHARE 0.05
#define TRANSFER_SHARE 0.20

#define FEWEST_COLLECTIVES 3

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

/* While all ranks were traced, most calls must have found their partners. If not, the files are
 * likely from different runs, and the matches are accidents. */
static bool is_mostly_unmatched(const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    struct interval shared = {INT64_MIN, INT64_MAX};
    VEC_EACH (digest, job->ranks)
        if (digest->calls.count)
            shared = (struct interval){max64(shared.start, digest->window.start),
                                       min64(shared.end, digest->window.end)};
    int64_t balance = 0;
    VEC_EACH (team, alignment->matching.teams)
        VEC_EACH (lane, team->lanes)
            VEC_EACH (call, lane->calls)
                if (team->lanes.count > 1 && (*call)->start >= shared.start &&
                    (*call)->end <= shared.end)
                    balance += alignment_match_of(alignment, lane->slot, *call) ? 1 : -1;
    return balance < 0;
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

/* What keeps us from any verdict. */
static enum doubt doubt_of_method(const struct alignment *alignment, const struct trial *trial)
{
    VEC_EACH (arrival, trial->arrivals)
        if (arrival->collective->team->guessed)
            return DOUBT_GROUPS;
    if (is_mostly_unmatched(alignment))
        return alignment->job->missing_ranks.count ? DOUBT_MISSING_MEMBERS : DOUBT_FEW_COLLECTIVES;
    VEC_EACH (digest, alignment->job->ranks)
        if (takes_much_time(digest, &digest->unexplained))
            return DOUBT_UNTIMED;
    return DOUBT_NONE;
}

/* What keeps us from saying that no rank is at fault. */
static enum doubt doubt_of_innocence(const struct analysis *analysis, const struct trial *trial)
{
    const struct judged *judged = &analysis->judged;
    int64_t iteration =
        judged->time / (int64_t)(judged->steps ? judged->steps : judged->collectives);
    int64_t calls = 0;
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
    }
    if (trial->peers.is_pipeline && !replay_is_possible(trial))
        return DOUBT_PIPELINE;
    return (int64_t)analysis->unmatched * 5 > calls * 4 ? DOUBT_FEW_COLLECTIVES : DOUBT_NONE;
}

static void judge(struct analysis *analysis, const struct trial *trial)
{
    analysis->doubt = doubt_of_method(trial->alignment, trial);
    if (analysis->doubt != DOUBT_NONE)
        return;
    bool hidden_by_clocks = stragglers_name(analysis, trial);
    if (analysis->stragglers.count == 0) {
        analysis->doubt = doubt_of_innocence(analysis, trial);
        if (analysis->doubt == DOUBT_NONE && hidden_by_clocks)
            analysis->doubt = DOUBT_CLOCKS;
    }
    if (analysis->stragglers.count == 0)
        analysis->gain = analysis->doubt == DOUBT_NONE ? 0 : UNKNOWN;
    const struct judged *judged = &analysis->judged;
    analysis->verdict = analysis->doubt != DOUBT_NONE              ? VERDICT_INCONCLUSIVE
                        : analysis->stragglers.count               ? VERDICT_STRAGGLER
                        : judged->skew_share >= ROTATING_SHARE     ? VERDICT_ROTATING
                        : judged->transfer_share >= TRANSFER_SHARE ? VERDICT_TRANSFER
                                                                   : VERDICT_BALANCED;
}

void verdict_decide(struct analysis *analysis, const struct trial *trial)
{
    describe_judged(analysis, trial);
    analysis->gain = UNKNOWN;
    analysis->verdict = VERDICT_INCONCLUSIVE;
    if (analysis->ranks.count > 1 && trial->arrivals.count >= FEWEST_COLLECTIVES) {
        judge(analysis, trial);
        return;
    }
    analysis->doubt = analysis->ranks.count == 1   ? DOUBT_SINGLE_RANK
                      : lacks_times(analysis->job) ? DOUBT_UNTIMED
                                                   : DOUBT_FEW_COLLECTIVES;
}
