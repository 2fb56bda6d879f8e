/* Detects a pipeline's uneven stages, and its bubble. */
#include <math.h>

#include "analysis/findings/detector.h"

/* Of the stage's sound ranks, in the steps in which the heavy stage is slow. */
static double work_of(const struct detector_input *input, const int_vec *stage, const bool *is_late)
{
    int_vec ranks = detector_sound_ranks(input, stage);
    double sum = 0, count = 0;
    VEC_EACH (rank_index, ranks) {
        for (size_t step = 0; step < input->measures->steps; step++) {
            double work = measure_at(input->measures, MEASURE_WORK, *rank_index, step);
            sum += is_late[step] && !isnan(work) ? work : 0;
            count += is_late[step] && !isnan(work);
        }
    }
    VEC_FREE(ranks);
    return sum / fmax(count, 1);
}

static void even_out(const struct detector_input *input, struct finding *finding,
                     const bool *is_late)
{
    const struct measures *measures = input->measures;
    const struct peer_groups *stages = &input->set->peers.groups[PEERS_IN_STAGE];
    double *work = xcalloc(stages->members.count, sizeof *work), *savings = savings_make(measures);
    double mean = 0, heaviest = 0;
    for (size_t stage = 0; stage < stages->members.count; stage++) {
        work[stage] = work_of(input, &stages->members.items[stage], is_late);
        mean += work[stage] * (double)stages->members.items[stage].count / (double)measures->ranks;
        heaviest = fmax(heaviest, work[stage]);
    }
    finding->fix = (struct what_if){CHANGE_SCALE, .cost_kinds = 1U << COST_WORK,
                                    .cells = savings_make(measures)};
    for (size_t i = 0; i < measures->ranks * measures->steps; i++) {
        double own = work[stages->of_rank[i / measures->steps]];
        bool changes = is_late[i % measures->steps] && own > 0;
        finding->fix.cells[i] = changes ? mean / own : 1;
        savings[i] = changes ? own - mean : 0;
    }
    finding->gain = gain_by_waits(measures, savings);
    finding->own = to_time(heaviest);
    finding->usual = to_time(stats_lower_median(work, stages->members.count));
    finding->count = (double)stages->members.count;
    free(work);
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
        is_late[VEC_PARTITION(index, *judged, *index < *step)] = true;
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
    finding->fix.change = CHANGE_NO_BUBBLE;
    finding->gain = gain_by_waits(measures, savings);
    finding->cause = CAUSE_SCHEDULE;
    finding->by_rank = detector_means(measures, MEASURE_WAIT);
    finding->own = to_time(stats_mean(finding->by_rank, measures->ranks));
    finding->count = count_microbatches(input->set);
    return true;
}
