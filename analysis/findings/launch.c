/* Detects GPUs that all idle while their hosts launch, synchronise or run Python. */
#include <math.h>

#include "analysis/excess/change_point.h"
#include "analysis/findings/detector.h"

/* Of the stage's median rank, without the loader and garbage collection, and before any slowdown.
 * What a host takes beyond that is a pause or a slow rank, and another finding's. */
static double usual_host_time(const struct measures *measures, const int_vec *ranks)
{
    double_vec by_step = {0}, by_rank = {0};
    for (size_t step = 0; step < measures->steps; step++) {
        by_rank.count = 0;
        VEC_EACH (rank_index, *ranks) {
            double time = measure_at(measures, MEASURE_HOST, *rank_index, step) -
                          measure_at(measures, MEASURE_INPUT, *rank_index, step) -
                          measure_at(measures, MEASURE_GC, *rank_index, step);
            if (!isnan(time))
                VEC_PUSH(by_rank, fmax(time, 0));
        }
        if (by_rank.count)
            VEC_PUSH(by_step, stats_lower_median(by_rank.items, by_rank.count));
    }
    size_t slower = change_point_find(by_step.items, by_step.count, measures->step_length).first;
    double usual = stats_lower_median(by_step.items, slower ? slower : by_step.count);
    VEC_FREE(by_step);
    VEC_FREE(by_rank);
    return usual;
}

static void fix_stage(const struct detector_input *input, const int_vec *stage,
                      struct finding *finding, double *savings)
{
    const struct measures *measures = input->measures;
    int_vec ranks = detector_sound_ranks(input, stage);
    double usual = usual_host_time(measures, &ranks);
    double *idle = measure_baseline(measures, MEASURE_IDLE, &ranks);
    VEC_EACH (rank_index, *stage) {
        for (size_t step = 0; step < measures->steps; step++) {
            finding->fix.cells[*rank_index * measures->steps + step] = usual;
            savings[*rank_index * measures->steps + step] = fmin(usual, idle[step]);
        }
    }
    finding->usual = max64(finding->usual, to_time(usual));
    free(idle);
    VEC_FREE(ranks);
}

/* The calls that synchronise, and then the kernels that there are most of. */
static void find_evidence(const struct step_set *set, struct finding *finding)
{
    const struct job *job = set->alignment->job;
    struct names names = {0};
    int_vec ranks = job_rank_indices(job);
    profile typical = profile_typical(&names, job, set->table, &ranks, &set->table->judged);
    size_t commonest = SIZE_MAX;
    finding->count = 0;
    for (size_t name = 0; name < typical.count; name++) {
        if (profile_kind(&names, name) != TOTAL_KERNEL)
            continue;
        finding->count += typical.items[name].count;
        if (commonest == SIZE_MAX || typical.items[name].count > typical.items[commonest].count)
            commonest = name;
    }
    finding->evidence = detector_evidence(set, 1U << TOTAL_SYNC, &set->table->judged, NULL);
    if (commonest != SIZE_MAX)
        VEC_PUSH(finding->evidence, evidence_of(&names, commonest, &typical, &(profile){0}));
    evidence_vec on_host =
        detector_evidence(set, 1U << TOTAL_OPERATOR | 1U << TOTAL_SPAN, &set->table->judged, NULL);
    VEC_EACH (item, on_host)
        VEC_PUSH(finding->evidence, *item);
    VEC_FREE(on_host);
    VEC_FREE(typical);
    VEC_FREE(ranks);
    names_free(&names);
}

bool launch_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    VEC_EACH (summary, input->set->alignment->job->ranks)
        if (summary->activity.granularity != GRANULARITY_KERNELS)
            return false;
    if (!detector_may_matter(measures, detector_largest(measures, MEASURE_IDLE)))
        return false;
    double *savings = savings_make(measures);
    finding->fix = (struct what_if){CHANGE_HOST_AHEAD, .cells = savings_make(measures)};
    VEC_EACH (stage, input->set->peers.groups[PEERS_IN_STAGE].members)
        fix_stage(input, stage, finding, savings);
    finding->gain = gain_by_waits(measures, savings);
    finding->cause = CAUSE_HOST;
    finding->by_rank = detector_means(measures, MEASURE_IDLE);
    finding->own = to_time(stats_mean(finding->by_rank, measures->ranks));
    find_evidence(input->set, finding);
    return true;
}
