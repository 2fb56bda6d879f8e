/* Detects GPUs that all idle while their hosts launch, synchronise or run Python. */
#include <math.h>

#include "analysis/excess/change_point.h"
#include "analysis/findings/detector.h"

struct host_time {
    double usual, most; /* beyond the second it is a pause or a slowdown, and no noise */
};

/* Of the stage's median rank, before any slowdown. */
static struct host_time usual_host_time(const struct measures *measures, const int_vec *ranks)
{
    double *by_step = measure_baseline(measures, MEASURE_LAUNCHING, ranks);
    size_t known = 0;
    for (size_t step = 0; step < measures->steps; step++)
        if (!isnan(by_step[step]))
            by_step[known++] = by_step[step];
    size_t slower = change_point_find(by_step, known, measures->step_length).first;
    double usual = stats_lower_median(by_step, slower ? slower : known);
    free(by_step);
    return (struct host_time){usual, usual * (1 + BURST_SIGMAS * MAX_LASTING_NOISE)};
}

/* A host that keeps ahead would also hide pauses and slow ranks, which have findings of their own.
 * So the gain is measured from the job without those. */
static void fix_stage(const struct detector_input *input, const int_vec *stage,
                      struct finding *finding, double *savings)
{
    const struct measures *measures = input->measures;
    int_vec ranks = detector_sound_ranks(input, stage);
    struct host_time host = usual_host_time(measures, ranks.count ? &ranks : stage);
    double *idle = measure_baseline(measures, MEASURE_IDLE, ranks.count ? &ranks : stage);
    VEC_EACH (rank_index, *stage) {
        for (size_t step = 0; step < measures->steps; step++) {
            size_t i = *rank_index * measures->steps + step;
            bool is_usual = !input->named->in_scope[PEERS_IN_STAGE][*rank_index] &&
                            measure_at(measures, MEASURE_LAUNCHING, *rank_index, step) <= host.most;
            finding->base.cells[i] = is_usual ? host.most : host.usual;
            savings[i] = fmin(host.usual, idle[step]);
        }
    }
    finding->usual = max64(finding->usual, to_time(host.usual));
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
    finding->evidence =
        detector_evidence_in(set, 1U << TOTAL_SYNC, &names, &typical, &(profile){0});
    if (commonest != SIZE_MAX && activity_has_launches(&job->ranks.items->activity))
        VEC_PUSH(finding->evidence, evidence_of(&names, commonest, &typical, &(profile){0}));
    evidence_vec on_host = detector_evidence_in(set, 1U << TOTAL_OPERATOR | 1U << TOTAL_SPAN,
                                                &names, &typical, &(profile){0});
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
    finding->fix = (struct what_if){CHANGE_HOST_LIMIT, .cells = savings_make(measures)};
    finding->base = (struct what_if){CHANGE_HOST_LIMIT, .cells = savings_make(measures)};
    VEC_EACH (stage, input->set->peers.groups[PEERS_IN_STAGE].members)
        fix_stage(input, stage, finding, savings);
    finding->gain = gain_by_waits(measures, savings);
    /* A transfer that now runs alone, for want of a launch, looks like one that work waits for. */
    finding->unmodelled =
        to_time(detector_mean(measures, MEASURE_TRANSFER) * (double)measures->steps);
    finding->cause = CAUSE_HOST;
    finding->by_rank = detector_means(measures, MEASURE_IDLE);
    finding->own = to_time(stats_mean(finding->by_rank, measures->ranks));
    find_evidence(input->set, finding);
    return true;
}
