/* Detects time that the traces mark: in the data loader, in garbage collection, and in copies. */
#include <math.h>

#include "analysis/findings/detector.h"

static bool is_caused_by(const struct straggler *straggler, enum measure measure)
{
    enum cause cause = measure == MEASURE_INPUT ? CAUSE_INPUT : CAUSE_MEMCPY;
    return measure == MEASURE_GC
               ? straggler->diagnosis.detail == HOST_GC || straggler->candidate.collects_more
               : straggler->diagnosis.cause == cause || straggler->diagnosis.second_cause == cause;
}

/* What such a rank takes beyond its peers belongs to its own finding. */
static void keep_excess(const struct detector_input *input, const straggler_vec *stragglers,
                        enum measure measure, double *kept)
{
    const struct measures *measures = input->measures;
    VEC_EACH (straggler, *stragglers) {
        const struct candidate *candidate = &straggler->candidate;
        if (!is_caused_by(straggler, measure) || straggler->fault == FAULT_STAGE_INPUT)
            continue;
        int_vec peers = peers_baseline(&input->set->peers, candidate->scope, candidate->rank_index,
                                       input->named->in_scope[candidate->scope]);
        double *excess = measure_excess(measures, measure, candidate->rank_index, &peers);
        for (size_t step = 0; step < measures->steps; step++)
            if (excess[step] > 0)
                kept[candidate->rank_index * measures->steps + step] =
                    excess[step] / measure_at(measures, measure, candidate->rank_index, step);
        free(excess);
        VEC_FREE(peers);
    }
}

static bool detect(const struct detector_input *input, struct finding *finding,
                   enum measure measure, enum cost_kind cost)
{
    const struct measures *measures = input->measures;
    double *kept = savings_make(measures), *savings = savings_make(measures), most = 0;
    keep_excess(input, &input->stragglers->named, measure, kept);
    keep_excess(input, &input->stragglers->others, measure, kept);
    finding->by_rank = xcalloc(measures->ranks, sizeof(double));
    for (size_t step = 0; step < measures->steps; step++) {
        double longest = 0;
        for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++) {
            size_t i = rank_index * measures->steps + step;
            double time = fmax((1 - kept[i]) * measure_at(measures, measure, rank_index, step), 0);
            double exposed = measure_at(measures, MEASURE_IDLE, rank_index, step) +
                             measure_at(measures, MEASURE_STARVED, rank_index, step);
            savings[i] = measure == MEASURE_COPIES ? time : fmin(time, exposed);
            finding->by_rank[rank_index] += time / (double)measures->steps;
            longest = fmax(longest, time);
        }
        most += longest / (double)measures->steps;
    }
    if (!detector_may_matter(measures, most)) {
        free(kept);
        free(savings);
        free(finding->by_rank);
        return false;
    }
    finding->fix = (struct what_if){CHANGE_SCALE, .cost_kinds = 1U << cost, .cells = kept};
    finding->gain = gain_by_waits(measures, savings);
    finding->own = to_time(most);
    return true;
}

bool input_detect(const struct detector_input *input, struct finding *finding)
{
    if (!detect(input, finding, MEASURE_INPUT, COST_INPUT))
        return false;
    finding->cause = CAUSE_INPUT;
    finding->evidence =
        detector_evidence(input->set, 1U << TOTAL_INPUT, &input->set->table->judged, NULL);
    return true;
}

bool gc_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    if (!detect(input, finding, MEASURE_GC, COST_GC))
        return false;
    finding->cause = CAUSE_GC;
    /* Most collections are of the youngest generation, and too brief to be the cause. */
    double time = 0;
    finding->count = 0;
    for (size_t i = 0; i < measures->ranks * measures->steps; i++) {
        double own =
            measure_at(measures, MEASURE_GC, (int)(i / measures->steps), i % measures->steps);
        finding->count += 2 * own >= (double)finding->own;
        time += 2 * own >= (double)finding->own ? own : 0;
    }
    finding->usual = to_time(time / fmax(finding->count, 1));
    return true;
}

bool exposed_copies_detect(const struct detector_input *input, struct finding *finding)
{
    if (!detect(input, finding, MEASURE_COPIES, COST_COPIES))
        return false;
    finding->cause = CAUSE_MEMCPY;
    finding->evidence =
        detector_evidence(input->set, 1U << TOTAL_COPY, &input->set->table->judged, NULL);
    return true;
}
