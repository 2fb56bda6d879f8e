/* Detects ranks that are late by turns, in time that no other finding accounts for. */
#include <math.h>

#include "analysis/findings/detector.h"

/* By step: the stage's median, or for a rank that is alone in its stage, its own usual time. */
static double *baseline_of(const struct measures *measures, enum measure measure,
                           const int_vec *ranks)
{
    double *baseline = measure_baseline(measures, measure, ranks);
    double_vec known = {0};
    for (size_t step = 0; ranks->count == 1 && step < measures->steps; step++)
        if (!isnan(baseline[step]))
            VEC_PUSH(known, baseline[step]);
    double usual = stats_lower_median(known.items, known.count);
    for (size_t step = 0; known.count && step < measures->steps; step++)
        baseline[step] = usual;
    VEC_FREE(known);
    return baseline;
}

/* Adds each rank's excess in one measure to the savings, but no more than its excess in `bound`.
 * Returns their sum. */
static double add_excess(const struct detector_input *input, enum measure measure,
                         enum measure bound, double *savings)
{
    const struct measures *measures = input->measures;
    double sum = 0;
    VEC_EACH (stage, input->set->peers.groups[PEERS_IN_STAGE].members) {
        int_vec ranks = detector_sound_ranks(input, stage);
        double *usual = baseline_of(measures, measure, &ranks),
               *usual_bound = baseline_of(measures, bound, &ranks);
        VEC_KEEP(rank_index, ranks, !named_ranks_have(input->named, *rank_index));
        VEC_EACH (rank_index, ranks) {
            for (size_t step = 0; step < measures->steps; step++) {
                double excess =
                    fmin(measure_at(measures, measure, *rank_index, step) - usual[step],
                         measure_at(measures, bound, *rank_index, step) - usual_bound[step]);
                savings[*rank_index * measures->steps + step] += fmax(excess, 0);
                sum += fmax(excess, 0);
            }
        }
        free(usual);
        free(usual_bound);
        VEC_FREE(ranks);
    }
    return sum;
}

bool jitter_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    if (!detector_may_matter(measures, detector_largest(measures, MEASURE_WAIT)))
        return false;
    bool with_work = !findings_first(input->earlier, FINDING_IMBALANCE);
    double *savings = savings_make(measures), worst = 0;
    /* A device also idles if its host is merely behind, or in a collection. */
    double on_host = add_excess(input, MEASURE_IDLE, MEASURE_LAUNCHING, savings);
    double in_work = with_work ? add_excess(input, MEASURE_WORK, MEASURE_WORK, savings) : 0;
    finding->by_rank = xcalloc(measures->ranks, sizeof(double));
    for (size_t step = 0; step < measures->steps; step++) {
        double most = 0;
        for (size_t rank_index = 0; rank_index < measures->ranks; rank_index++) {
            double late = savings[rank_index * measures->steps + step] / (double)measures->steps;
            finding->by_rank[rank_index] += late;
            most = fmax(most, late);
        }
        worst += most;
    }
    finding->fix = (struct what_if){
        CHANGE_NO_SKEW, .cost_kinds = 1U << COST_HOST | 1U << COST_DEVICE_GAPS | 1U << COST_COPIES |
                                      (with_work ? 1U << COST_WORK : 0)};
    finding->gain = gain_by_waits(measures, savings);
    finding->own = to_time(worst);
    finding->cause =
        input->set->alignment->job->ranks.items->activity.granularity == GRANULARITY_CALLS
            ? CAUSE_UNKNOWN
        : in_work > on_host ? CAUSE_COMPUTE
                            : CAUSE_HOST;
    return true;
}
