/* Detects a pipeline's uneven stages, and its bubble. */
#include <math.h>

#include "analysis/findings/detector.h"

/* By stage: the mean of its sound ranks, in the steps in which the heavy stage is slow. One more
 * holds the mean of all ranks. The caller frees it. */
static double *stage_means(const struct detector_input *input, enum measure measure,
                           const bool *is_late)
{
    const struct peer_groups *stages = &input->set->peers.groups[PEERS_IN_STAGE];
    double *means = xcalloc(stages->members.count + 1, sizeof *means);
    VEC_EACH (stage, stages->members) {
        int_vec ranks = detector_sound_ranks(input, stage);
        double sum = 0, count = 0;
        VEC_EACH (rank_index, ranks) {
            for (size_t step = 0; step < input->measures->steps; step++) {
                double time = measure_at(input->measures, measure, *rank_index, step);
                sum += is_late[step] && !isnan(time) ? time : 0;
                count += is_late[step] && !isnan(time);
            }
        }
        means[stage - stages->members.items] = sum / fmax(count, 1);
        means[stages->members.count] +=
            sum / fmax(count, 1) * (double)stage->count / (double)input->measures->ranks;
        VEC_FREE(ranks);
    }
    return means;
}

/* By rank index and step: the factor that brings its stage to the mean, but at most `most`. */
static double *factors_to_mean(const struct detector_input *input, const double *means,
                               const bool *is_late, double most)
{
    const struct measures *measures = input->measures;
    const struct peer_groups *stages = &input->set->peers.groups[PEERS_IN_STAGE];
    double *factors = savings_make(measures);
    for (size_t i = 0; i < measures->ranks * measures->steps; i++) {
        double own = means[stages->of_rank[i / measures->steps]];
        factors[i] = is_late[i % measures->steps] && own > 0
                         ? fmin(means[stages->members.count] / own, most)
                         : 1;
    }
    return factors;
}

/* The gain is ByteDance's measure: heavy stages come down to the mean. The cautious fix also brings
 * the light ones up to it, as moving layers would. More layers also take longer to launch. */
static void even_out(const struct detector_input *input, struct finding *finding,
                     const bool *is_late)
{
    const struct measures *measures = input->measures;
    const struct peer_groups *stages = &input->set->peers.groups[PEERS_IN_STAGE];
    size_t count = stages->members.count;
    double *work = stage_means(input, MEASURE_WORK, is_late),
           *host = stage_means(input, MEASURE_LAUNCHING, is_late);
    struct what_if *const fixes[] = {&finding->fix, &finding->cautious};
    for (size_t i = 0; i < COUNT_OF(fixes); i++)
        *fixes[i] =
            (struct what_if){CHANGE_SCALE, .cost_kinds = 1U << COST_WORK,
                             .cells = factors_to_mean(input, work, is_late, i ? INFINITY : 1),
                             .host_cells = factors_to_mean(input, host, is_late, i ? INFINITY : 1)};
    /* With no GPU, the gaps between operators are part of the stage's time. */
    bool is_on_gpu =
        input->set->alignment->job->ranks.items->activity.granularity == GRANULARITY_KERNELS;
    for (size_t stage = 0; !is_on_gpu && stage <= count; stage++)
        work[stage] += host[stage];
    double *savings = savings_make(measures);
    for (size_t i = 0; i < measures->ranks * measures->steps; i++)
        savings[i] = is_late[i % measures->steps]
                         ? fmax(work[stages->of_rank[i / measures->steps]] - work[count], 0)
                         : 0;
    finding->gain = gain_by_waits(measures, savings);
    finding->own = to_time(stats_select(work, count, count - 1));
    finding->usual = to_time(stats_lower_median(work, count));
    finding->count = (double)count;
    free(work);
    free(host);
}

bool pipeline_stage_detect(const struct detector_input *input, struct finding *finding)
{
    const index_vec *judged = &input->set->table->judged;
    straggler_list heavy = stragglers_with(input->stragglers, FAULT_HEAVY_STAGE);
    if (heavy.count == 0)
        return false;
    const struct candidate *worst = &heavy.items[0]->candidate;
    bool *is_late = xcalloc(judged->count, sizeof *is_late);
    for (size_t step = 0; step < judged->count; step++)
        is_late[step] = worst->timing.pattern == PATTERN_THROUGHOUT ||
                        worst->timing.pattern == PATTERN_SCATTERED;
    VEC_EACH (step, worst->steps)
        is_late[step_table_judged_before(input->set->table, *step)] = true;
    detector_take_stragglers(input, finding, heavy);
    even_out(input, finding, is_late);
    free(is_late);
    free(finding->by_rank);
    finding->by_rank = detector_means(input->measures, MEASURE_WORK);
    finding->cause = CAUSE_WORKLOAD;
    return true;
}

/* The most receives from one neighbour that any rank makes in a step. */
static double count_microbatches(const struct step_set *set)
{
    const struct matching *p2p = &set->alignment->p2p;
    size_t *counts = xcalloc(p2p->comms.count, sizeof *counts), most = 0;
    VEC_EACH (arrival, set->arrivals) {
        if (!arrival->collective->comm->is_channel)
            continue;
        size_t count = ++counts[arrival->collective->comm - p2p->comms.items];
        most = count > most ? count : most;
    }
    free(counts);
    return round((double)most / (double)set->table->judged.count);
}

bool pipeline_bubble_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    if (!input->set->peers.is_pipeline)
        return false;
    double *savings = savings_make(measures);
    for (size_t i = 0; i < measures->ranks * measures->steps; i++)
        savings[i] =
            measure_at(measures, MEASURE_WAIT, (int)(i / measures->steps), i % measures->steps);
    /* Stages also wait for a slow rank or link, or one that pauses. That is no bubble. */
    finding->base =
        (struct what_if){CHANGE_LEVEL, .usual_transfers = input->links->usual_transfers};
    finding->fix = finding->base;
    finding->fix.change = CHANGE_NO_BUBBLE;
    finding->gain = gain_by_waits(measures, savings);
    finding->cause = CAUSE_SCHEDULE;
    finding->by_rank = detector_means(measures, MEASURE_WAIT);
    finding->own = to_time(stats_mean(finding->by_rank, measures->ranks));
    finding->count = count_microbatches(input->set);
    return true;
}
