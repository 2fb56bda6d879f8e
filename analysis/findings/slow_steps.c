/* Detects steps that are slower on all ranks: from some step on, or now and then. The job's other
 * steps show the gain, so these need no replay. */
#include <math.h>

#include "analysis/excess/change_point.h"
#include "analysis/findings/detector.h"

#define HOST_KINDS (1U << TOTAL_OPERATOR | 1U << TOTAL_SPAN | 1U << TOTAL_OFF_CPU)
#define WORK_KINDS (1U << TOTAL_KERNEL | 1U << TOTAL_COPY | 1U << TOTAL_OPERATOR)

/* By judged step. The caller frees it. */
static double *step_lengths(const struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    double *lengths = xcalloc(judged->count, sizeof *lengths);
    for (size_t step = 0; step < judged->count; step++)
        lengths[step] = (double)set->table->steps.items[judged->items[step]].length;
    return lengths;
}

/* How much longer the rank takes in the steps that have a gain than in the others. */
static double growth_of(const struct measures *measures, enum measure measure, int rank_index,
                        const double *gains)
{
    double sums[2] = {0}, counts[2] = {0};
    for (size_t step = 0; step < measures->steps; step++) {
        double time = measure_at(measures, measure, rank_index, step);
        sums[gains[step] > 0] += isnan(time) ? 0 : time;
        counts[gains[step] > 0] += !isnan(time);
    }
    return sums[1] / fmax(counts[1], 1) - sums[0] / fmax(counts[0], 1);
}

static enum cause what_grew(const struct measures *measures, const double *gains)
{
    static const struct {
        enum measure measure;
        enum cause cause;
    } parts[] = {{MEASURE_WORK, CAUSE_COMPUTE},
                 {MEASURE_IDLE, CAUSE_HOST},
                 {MEASURE_STARVED, CAUSE_INPUT},
                 {MEASURE_TRANSFER, CAUSE_NETWORK},
                 {MEASURE_UNMATCHED, CAUSE_UNKNOWN}};
    enum cause cause = CAUSE_UNKNOWN;
    double most = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        double growth = 0;
        for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
            growth += growth_of(measures, parts[i].measure, rank_index, gains);
        cause = growth > most ? parts[i].cause : cause;
        most = fmax(most, growth);
    }
    bool sees_only_calls =
        measures->set->alignment->job->ranks.items->activity.granularity == GRANULARITY_CALLS;
    return cause == CAUSE_COMPUTE && sees_only_calls ? CAUSE_UNKNOWN : cause;
}

void slow_steps_explain(const struct measures *measures, struct finding *finding)
{
    const double *gains = finding->gain.by_step;
    index_vec steps[2] = {0};
    for (size_t step = 0; step < measures->steps; step++)
        VEC_PUSH(steps[gains[step] > 0], measures->set->table->judged.items[step]);
    finding->cause = what_grew(measures, gains);
    unsigned kinds = finding->cause == CAUSE_COMPUTE ? WORK_KINDS | 1U << TOTAL_OFF_CPU
                     : finding->cause == CAUSE_HOST  ? HOST_KINDS
                     : finding->cause == CAUSE_INPUT ? 1U << TOTAL_INPUT
                                                     : 0;
    finding->evidence = detector_evidence(measures->set, kinds, &steps[1], &steps[0]);
    VEC_EACH (item, finding->evidence)
        if (item->own.time < item->other.time) {
            free(item->name);
            item->name = NULL;
        }
    VEC_KEEP(item, finding->evidence, item->name);
    const struct evidence *first = finding->evidence.items;
    if (finding->cause == CAUSE_COMPUTE && finding->evidence.count) {
        double growth = first->own.time / fmax(first->other.time, 1);
        double size =
            fmax(evidence_size_ratio(first), first->own.count / fmax(first->other.count, 1e-9));
        finding->cause = first->kind == TOTAL_OFF_CPU         ? CAUSE_HOST
                         : growth > 1 && size >= sqrt(growth) ? CAUSE_WORKLOAD
                                                              : CAUSE_COMPUTE;
    }
    if (finding->kind == FINDING_STALL)
        finding->cause = cause_of_pause(finding->cause, &finding->evidence);
    VEC_FREE(steps[0]);
    VEC_FREE(steps[1]);
}

/* Takes over `gains`, which is positive in the slow steps. */
static void describe(const struct measures *measures, struct finding *finding, double *gains)
{
    finding->count = 0;
    for (size_t step = 0; step < measures->steps; step++)
        finding->count += gains[step] > 0;
    finding->by_rank = xcalloc(measures->ranks, sizeof(double));
    for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
        finding->by_rank[rank_index] = growth_of(measures, MEASURE_OWN, rank_index, gains);
    finding->gain = gain_of_steps(measures, GAIN_BY_STEPS, gains);
    slow_steps_explain(measures, finding);
}

/* What is a share of the work, as a bubble is, grows with the step and explains nothing. */
static double explained_rise(const struct detector_input *input, struct change_point change)
{
    double explained = 0;
    VEC_EACH (finding, *input->earlier) {
        const double *gains = finding->gain.by_step;
        bool is_a_share = finding->cause == CAUSE_WORKLOAD || finding->cause == CAUSE_COMPUTE ||
                          finding->cause == CAUSE_SCHEDULE;
        double expected = stats_mean(gains, change.first) *
                          (is_a_share ? change.after / fmax(change.before, 1) : 1);
        explained += fmax(
            stats_mean(gains + change.first, input->measures->steps - change.first) - expected, 0);
    }
    return explained;
}

/* In a short trace, a few long pauses of one rank can pass for a rise. Its peers then only wait. */
static bool is_some_ranks_doing(const struct detector_input *input, const double *gains)
{
    const struct measures *measures = input->measures;
    double least = INFINITY, of_ranks = 0;
    for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
        least = fmin(least, growth_of(measures, MEASURE_OWN, rank_index, gains));
    VEC_EACH (finding, *input->earlier)
        of_ranks += finding->stragglers.count ? (double)finding->gain.value : 0;
    return 4 * least < gains[measures->steps - 1] &&
           2 * of_ranks > stats_sum(gains, measures->steps);
}

bool slowdown_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    double *gains = step_lengths(input->set);
    struct change_point change = change_point_find(gains, measures->steps, measures->step_length);
    if (change.first == 0 || 2 * explained_rise(input, change) > change.after - change.before) {
        free(gains);
        return false;
    }
    /* The test clips outliers, and so also the steps in which the job recovered. */
    change.after =
        fmin(change.after, stats_mean(gains + change.first, measures->steps - change.first));
    for (size_t step = 0; step < measures->steps; step++)
        gains[step] = step < change.first ? 0 : fmax(change.after - change.before, 0);
    if (is_some_ranks_doing(input, gains)) {
        free(gains);
        return false;
    }
    describe(measures, finding, gains);
    finding->onset = change.first;
    finding->own = to_time(change.after);
    finding->usual = to_time(change.before);
    return true;
}

/* By step: the least that any rank takes beyond its usual time, apart from its loader and garbage
 * collection. The caller frees it. */
static double *common_excess(const struct measures *measures, enum measure measure, size_t from,
                             size_t end)
{
    double *common = xcalloc(measures->steps, sizeof *common), *row = xcalloc(2 * end, sizeof *row);
    for (size_t step = from; step < end; step++)
        common[step] = NAN;
    for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++) {
        size_t known = 0;
        for (size_t step = from; step < end; step++) {
            row[step] =
                measure_at(measures, measure, rank_index, step) -
                (measure == MEASURE_OWN) * measure_at(measures, MEASURE_STARVED, rank_index, step) -
                measure_at(measures, MEASURE_GC, rank_index, step);
            row[end + known] = row[step];
            known += !isnan(row[step]);
        }
        double usual = stats_lower_median(row + end, known);
        for (size_t step = from; step < end; step++)
            common[step] = fmin(common[step], row[step] - usual);
    }
    for (size_t step = from; step < end; step++)
        common[step] = isnan(common[step]) ? 0 : common[step];
    free(row);
    return common;
}

/* With gradient accumulation only some steps run the optimizer, and an inferred step may be one
 * layer of many. So more work counts only if it lasts, or doubles a marked step; and in an inferred
 * step, only a far longer pause. */
static void find_pauses(const struct measures *measures, size_t from, size_t end, double *gains)
{
    double *lengths = step_lengths(measures->set), *scratch = step_lengths(measures->set);
    double usual = stats_lower_median(scratch + from, end - from);
    double burst = BURST_SIGMAS * stats_robust_sigma(scratch + from, end - from);
    double *own = common_excess(measures, MEASURE_OWN, from, end);
    double *idle = common_excess(measures, MEASURE_IDLE, from, end);
    double plain = PLAIN_EXCESS * usual;
    bool is_marked = measures->set->table->source == STEPS_MARKED;
    for (size_t step = from, in_a_row = 0; end - from > MIN_REPEATS && step < end; step++) {
        bool is_long = lengths[step] - usual > burst;
        in_a_row = is_long && own[step] >= plain ? in_a_row + 1 : 0;
        bool is_pause =
            is_long && (is_marked ? idle[step] >= plain || own[step] >= usual
                                  : own[step] >= STALL_STEPS * usual || idle[step] >= usual);
        size_t count = in_a_row == MIN_REPEATS ? in_a_row : is_pause || in_a_row > MIN_REPEATS;
        for (size_t i = step + 1 - count; i <= step; i++)
            gains[i] = fmax(fmin(lengths[i] - usual, 2 * own[i]), 0);
    }
    free(lengths);
    free(scratch);
    free(own);
    free(idle);
}

bool job_stall_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    const struct finding *slowdown = findings_first(input->earlier, FINDING_SLOWDOWN);
    size_t split = slowdown ? slowdown->onset : measures->steps;
    double *gains = xcalloc(measures->steps, sizeof *gains), lost = 0;
    find_pauses(measures, 0, split, gains);
    find_pauses(measures, split, measures->steps, gains);
    for (size_t step = 0; step < measures->steps; step++)
        lost += gains[step];
    if (lost <= 0) {
        free(gains);
        return false;
    }
    describe(measures, finding, gains);
    finding->own = to_time(measures->step_length + lost / finding->count);
    finding->usual = to_time(measures->step_length);
    return true;
}
