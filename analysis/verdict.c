#include "analysis/verdict.h"

#include <math.h>

#include "analysis/lateness.h"

/* Shares of the judged time. */
#define STRAGGLER_SHARE 0.02
#define PLAIN_STRAGGLER_SHARE 0.10 /* named even in the shadow of a far worse one */
#define ROTATING_SHARE 0.05
#define TRANSFER_SHARE 0.20
#define UNANALYSED_SHARE 0.05

#define FEWEST_COLLECTIVES 3
#define FEWEST_STEP_SLICES 3

/* DDP's first two steps size its buckets. They are left out when enough steps remain. */
#define WARM_UP_STEPS 2
#define STEPS_TO_SPARE_WARM_UP 6
/* Without steps: ranks start at different times, which the first few collectives absorb. */
#define WARM_UP_COLLECTIVES 4
#define COLLECTIVES_TO_SPARE_WARM_UP 12

struct trial {
    arrival_vec arrivals;
    index_vec slices;
    int64_vec steps; /* the distinct step numbers, sorted */
    struct evidence evidence;
};

static void find_steps(struct trial *trial, const arrival_vec *arrivals)
{
    int64_vec *steps = &trial->steps;
    VEC_EACH (arrival, *arrivals)
        if (arrival->collective->step != UNKNOWN)
            VEC_PUSH(*steps, arrival->collective->step);
    steps->count =
        steps->count >= FEWEST_COLLECTIVES ? sort_distinct64(steps->items, steps->count) : 0;
}

static size_t drop_warm_up_steps(int64_vec *steps)
{
    size_t dropped = 0;
    while (steps->count >= STEPS_TO_SPARE_WARM_UP && steps->items[dropped] < WARM_UP_STEPS)
        dropped++;
    if (dropped)
        memmove(steps->items, steps->items + dropped, (steps->count -= dropped) * sizeof(int64_t));
    return dropped;
}

static const int64_t *find_step(const struct trial *trial, int64_t number)
{
    return bsearch(&number, trial->steps.items, trial->steps.count, sizeof number, compare_int64);
}

/* With step marks, only what lies in a step is training; the rest is set-up and tear-down. */
static void choose_arrivals(struct trial *trial, const arrival_vec *arrivals, bool from_start)
{
    bool spare_start = from_start && arrivals->count >= COLLECTIVES_TO_SPARE_WARM_UP;
    size_t skipped =
        trial->steps.count == 0 && spare_start ? WARM_UP_COLLECTIVES + arrivals->count / 20 : 0;
    for (size_t i = skipped; i < arrivals->count; i++)
        if (trial->steps.count == 0 || find_step(trial, arrivals->items[i].collective->step))
            VEC_PUSH(trial->arrivals, arrivals->items[i]);
}

static void cut_into_slices(struct trial *trial, struct judged *judged)
{
    size_t count = trial->arrivals.count;
    judged->slices_are_steps = trial->steps.count >= FEWEST_STEP_SLICES;
    /* Without steps, a slice needs enough collectives to hold a whole iteration. */
    judged->slices = judged->slices_are_steps
                         ? trial->steps.count
                         : (size_t)max64(min64((int64_t)count, 6), min64((int64_t)count / 16, 64));
    for (size_t i = 0; i < count; i++) {
        int64_t step = trial->arrivals.items[i].collective->step;
        VEC_PUSH(trial->slices, judged->slices_are_steps
                                    ? (size_t)(find_step(trial, step) - trial->steps.items)
                                    : i * judged->slices / count);
    }
}

static struct interval span_of(const arrival_vec *arrivals)
{
    struct interval span = {INT64_MAX, INT64_MIN};
    VEC_EACH (arrival, *arrivals) {
        for (size_t member = 0; member < collective_size(arrival->collective); member++) {
            span.start = min64(span.start, arrival->collective->calls[member]->start);
            span.end = max64(span.end, arrival->collective->calls[member]->end);
        }
    }
    return span;
}

/* Sets the mean step, and returns the median. */
static int64_t measure_steps(struct judged *judged, const struct job *job,
                             const struct trial *trial)
{
    int64_vec lengths = {0};
    double total = 0;
    VEC_EACH (digest, job->ranks) {
        VEC_EACH (step, digest->steps) {
            if (find_step(trial, step->number)) {
                VEC_PUSH(lengths, step->end - step->start);
                total += (double)VEC_LAST(lengths);
            }
        }
    }
    judged->step_time = (int64_t)(total / fmax((double)lengths.count, 1));
    int64_t median = median64(lengths.items, lengths.count);
    VEC_FREE(lengths);
    return median;
}

static void measure_shares(struct judged *judged, const struct job *job, const struct trial *trial)
{
    struct rank_waits *waits =
        waits_by_rank(trial->arrivals.items, trial->arrivals.count, job->ranks.count);
    double wait = 0, transfer = 0, time = 0;
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        const interval_set *compute = &job->ranks.items[slot].compute;
        wait += (double)intervals_uncovered_sum(compute, &waits[slot].wait);
        transfer += (double)intervals_uncovered_sum(compute, &waits[slot].transfer);
        time += waits[slot].takes_part ? (double)judged->time : 0;
    }
    judged->wait_share = wait / time;
    judged->transfer_share = transfer / time;
    waits_free(waits, job->ranks.count);
}

/* False if there is too little to judge. */
static bool prepare(struct trial *trial, struct analysis *analysis, const arrival_vec *arrivals,
                    const struct step_range *range)
{
    struct judged *judged = &analysis->judged;
    find_steps(trial, arrivals);
    judged->warm_up_steps = range->given ? 0 : drop_warm_up_steps(&trial->steps);
    choose_arrivals(trial, arrivals, analysis->job->run != NULL);
    judged->collectives = trial->arrivals.count;
    if (judged->collectives < FEWEST_COLLECTIVES)
        return false;
    cut_into_slices(trial, judged);
    struct interval span = span_of(&trial->arrivals);
    judged->steps = trial->steps.count;
    int64_t usual_time = judged->time = span.end - span.start;
    if (judged->steps) {
        /* By the median step, so that one long pause does not shrink every other cost. */
        usual_time = measure_steps(judged, analysis->job, trial) * (int64_t)judged->steps;
        judged->time = judged->step_time * (int64_t)judged->steps;
    }
    judged->time = max64(judged->time, 1);
    trial->evidence = (struct evidence){trial->arrivals.items,
                                        trial->slices.items,
                                        trial->arrivals.count,
                                        judged->slices,
                                        span,
                                        (int64_t)(STRAGGLER_SHARE * (double)usual_time)};
    measure_shares(judged, analysis->job, trial);
    return true;
}

static int by_falling_cost(const void *a, const void *b)
{
    const struct straggler *left = a, *right = b;
    return left->cost != right->cost ? COMPARE(right->cost, left->cost)
                                     : COMPARE(left->digest->rank, right->digest->rank);
}

/* Returns whether only the clocks' uncertainty kept a rank from being named. */
static bool name_stragglers(struct analysis *analysis, const struct lateness *by_slot)
{
    const struct judged *judged = &analysis->judged;
    bool hidden_by_clocks = false;
    int64_t worst = 0;
    for (size_t slot = 0; slot < analysis->ranks.count; slot++)
        worst = max64(worst, by_slot[slot].cost);
    for (size_t slot = 0; slot < analysis->ranks.count; slot++) {
        const struct lateness *lateness = &by_slot[slot];
        double share = (double)lateness->cost / (double)judged->time;
        bool overshadowed = lateness->cost * 2 < worst && share < PLAIN_STRAGGLER_SHARE;
        if (lateness->late_slices == 0 || overshadowed)
            continue;
        hidden_by_clocks |= !lateness->beyond_clock_error;
        if (lateness->beyond_clock_error)
            VEC_PUSH(analysis->stragglers,
                     (struct straggler){&analysis->job->ranks.items[slot], lateness->cost,
                                        judged->steps ? lateness->cost / (int64_t)judged->steps
                                                      : UNKNOWN,
                                        lateness->late_slices});
    }
    VEC_SORT(analysis->stragglers, by_falling_cost);
    return hidden_by_clocks;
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
                    balance += alignment_is_matched(alignment, lane->slot, *call) ? 1 : -1;
    return balance < 0;
}

static bool takes_much_time(const struct digest *digest, const interval_set *communication)
{
    return (double)intervals_uncovered_sum(&digest->compute, communication) >
           UNANALYSED_SHARE * (double)(digest->window.end - digest->window.start);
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
    VEC_EACH (digest, alignment->job->ranks) {
        if (takes_much_time(digest, &digest->unexplained))
            return DOUBT_UNTIMED;
        /* Pipeline stages reach a collective at different times by design. */
        if (takes_much_time(digest, &digest->send_recv))
            return DOUBT_PIPELINE;
    }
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
    return (int64_t)analysis->unmatched * 5 > calls * 4 ? DOUBT_FEW_COLLECTIVES : DOUBT_NONE;
}

static void judge(struct analysis *analysis, const struct alignment *alignment,
                  const struct trial *trial)
{
    analysis->doubt = doubt_of_method(alignment, trial);
    if (analysis->doubt != DOUBT_NONE)
        return;
    struct lateness *lateness = lateness_measure(alignment, &trial->evidence);
    bool hidden_by_clocks = name_stragglers(analysis, lateness);
    free(lateness);
    if (analysis->stragglers.count == 0) {
        analysis->doubt = doubt_of_innocence(analysis, trial);
        if (analysis->doubt == DOUBT_NONE && hidden_by_clocks)
            analysis->doubt = DOUBT_CLOCKS;
    }
    const struct judged *judged = &analysis->judged;
    analysis->verdict = analysis->doubt != DOUBT_NONE              ? VERDICT_INCONCLUSIVE
                        : analysis->stragglers.count               ? VERDICT_STRAGGLER
                        : judged->wait_share >= ROTATING_SHARE     ? VERDICT_ROTATING
                        : judged->transfer_share >= TRANSFER_SHARE ? VERDICT_TRANSFER
                                                                   : VERDICT_BALANCED;
}

void verdict_decide(struct analysis *analysis, const struct alignment *alignment,
                    const arrival_vec *arrivals, const struct step_range *steps)
{
    struct trial trial = {0};
    analysis->judged.step_time = UNKNOWN;
    analysis->verdict = VERDICT_INCONCLUSIVE;
    if (analysis->ranks.count == 1)
        analysis->doubt = DOUBT_SINGLE_RANK;
    else if (prepare(&trial, analysis, arrivals, steps))
        judge(analysis, alignment, &trial);
    else
        analysis->doubt = lacks_times(analysis->job) ? DOUBT_UNTIMED : DOUBT_FEW_COLLECTIVES;
    VEC_FREE(trial.arrivals);
    VEC_FREE(trial.slices);
    VEC_FREE(trial.steps);
}
