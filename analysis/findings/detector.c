#include "analysis/findings/detector.h"

#include <math.h>

#define MAX_EVIDENCE 3
#define WORTH_SHOWING 0.005 /* of a step */

double *detector_means(const struct measures *measures, enum measure measure)
{
    double *means = xcalloc(measures->ranks, sizeof *means);
    for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
        means[rank_index] = measure_mean(measures, measure, rank_index);
    return means;
}

double detector_mean(const struct measures *measures, enum measure measure)
{
    double *means = detector_means(measures, measure), mean = stats_mean(means, measures->ranks);
    free(means);
    return mean;
}

double detector_largest(const struct measures *measures, enum measure measure)
{
    double largest = 0;
    for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
        largest = fmax(largest, measure_mean(measures, measure, rank_index));
    return largest;
}

/* Half the least gain, since time on one rank can hold up several in turn. */
bool detector_may_matter(const struct measures *measures, double time)
{
    return time * (double)measures->steps >= MIN_GAIN / 2 * (double)measures->set->time;
}

int_vec detector_sound_ranks(const struct detector_input *input, const int_vec *stage)
{
    int_vec ranks = {0};
    VEC_EACH (rank_index, *stage)
        if (!input->named->in_scope[PEERS_IN_STAGE][*rank_index])
            VEC_PUSH(ranks, *rank_index);
    return ranks;
}

void detector_take_stragglers(const struct detector_input *input, struct finding *finding,
                              straggler_list list)
{
    const struct diagnosis *worst = &list.items[0]->diagnosis;
    finding->stragglers = list;
    VEC_EACH (straggler, list)
        VEC_PUSH(finding->ranks, (*straggler)->summary->rank);
    finding->cause = worst->detail == HOST_GC ? CAUSE_GC : worst->cause;
    finding->own = worst->own;
    finding->usual = worst->peers;
    VEC_EACH (item, worst->evidence) {
        VEC_PUSH(finding->evidence, *item);
        VEC_LAST(finding->evidence).name = xstrdup(item->name);
    }
    finding->by_rank = detector_means(input->measures, MEASURE_OWN);
}

evidence_vec detector_evidence_in(const struct step_set *set, unsigned kinds,
                                  const struct names *names, const profile *own,
                                  const profile *other)
{
    double least = WORTH_SHOWING * (double)set->time / (double)set->table->judged.count;
    return evidence_of_changes(names, own, other, kinds, kinds == 1U << TOTAL_SYNC ? 0 : least,
                               MAX_EVIDENCE);
}

evidence_vec detector_evidence(const struct step_set *set, unsigned kinds, const index_vec *own,
                               const index_vec *other)
{
    const struct job *job = set->alignment->job;
    /* Only a pipeline's first stage may have a loader. */
    bool only_loading = kinds == 1U << TOTAL_INPUT;
    int_vec ranks = {0};
    VEC_EACH (summary, job->ranks)
        if (!only_loading || summary->activity.input.count)
            VEC_PUSH(ranks, (int)(summary - job->ranks.items));
    struct names names = {0};
    profile theirs = other ? profile_typical(&names, job, set->table, &ranks, other) : (profile){0};
    profile ours = profile_typical(&names, job, set->table, &ranks, own);
    evidence_vec evidence = detector_evidence_in(set, kinds, &names, &ours, &theirs);
    VEC_FREE(ours);
    VEC_FREE(theirs);
    VEC_FREE(ranks);
    names_free(&names);
    return evidence;
}
