/* Detects work that differs between ranks anew in each step. */
#include <math.h>

#include "analysis/findings/detector.h"

/* Without sizes only a GPU tells: it takes about the same time for the same work, and a host does
 * not. */
static bool is_work_uneven(const struct size_fit *fit, const struct job *job)
{
    return fit->evidence == SIZES_EXPLAIN ||
           (fit->evidence == FEW_KERNELS_VARY && fit->spread > MIN_GAIN / 2) ||
           (fit->evidence == SIZES_UNKNOWN && fit->spread > MAX_LASTING_NOISE &&
            job->ranks.items->activity.granularity == GRANULARITY_KERNELS);
}

/* Adds the stage's busiest rank and its mean in each step to the sums. */
static void compare_in_stage(const struct measures *measures, const int_vec *ranks, double *savings,
                             double sums[2])
{
    for (size_t step = 0; step < measures->steps; step++) {
        double sum = 0, count = 0, most = 0;
        VEC_EACH (rank_index, *ranks) {
            double work = measure_at(measures, MEASURE_WORK, *rank_index, step);
            sum += isnan(work) ? 0 : work;
            count += !isnan(work);
            most = fmax(most, work);
        }
        VEC_EACH (rank_index, *ranks)
            savings[*rank_index * measures->steps + step] =
                measure_at(measures, MEASURE_WORK, *rank_index, step) - sum / fmax(count, 1);
        sums[0] += most;
        sums[1] += sum / fmax(count, 1);
    }
}

bool imbalance_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    const struct peer_groups *stages = &input->set->peers.groups[PEERS_IN_STAGE];
    if (!detector_may_matter(measures, detector_largest(measures, MEASURE_WAIT)))
        return false;
    struct size_fit fit = size_fit_make(measures, input->named->in_scope[PEERS_IN_STAGE]);
    if (!is_work_uneven(&fit, input->set->alignment->job)) {
        size_fit_free(&fit);
        return false;
    }
    double *savings = savings_make(measures), sums[2] = {0};
    VEC_EACH (stage, stages->members) {
        int_vec ranks = detector_sound_ranks(input, stage);
        compare_in_stage(measures, &ranks, savings, sums);
        VEC_FREE(ranks);
    }
    finding->fix = (struct what_if){CHANGE_EVEN_WORK, .cells = fit.unexplained};
    fit.unexplained = NULL;
    finding->sizes = fit;
    finding->gain = gain_by_waits(measures, savings);
    finding->cause = CAUSE_WORKLOAD;
    finding->own = to_time(sums[0] / (double)(measures->steps * stages->members.count));
    finding->usual = to_time(sums[1] / (double)(measures->steps * stages->members.count));
    finding->by_rank = detector_means(measures, MEASURE_WAIT);
    return true;
}
