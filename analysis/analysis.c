#include "analysis/analysis.h"

#include <math.h>

#include "analysis/excess/lateness.h"
#include "analysis/totals.h"
#include "analysis/verdict.h"

#define LONG_SILENCE (5 * SECOND)

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {VERDICTS(AS_NAME)};
    return names[verdict];
}

static struct judged measure_judged(const struct analysis *analysis, const struct step_set *set)
{
    bool *takes_part = xcalloc(analysis->ranks.count, sizeof *takes_part);
    VEC_EACH (rank, analysis->ranks)
        takes_part[rank - analysis->ranks.items] = rank->wait != UNKNOWN;
    struct judged judged = judged_measure(set, takes_part);
    free(takes_part);
    return judged;
}

void analysis_start(struct analysis *analysis, const struct alignment *alignment,
                    const struct step_range *steps)
{
    *analysis =
        (struct analysis){alignment->job, alignment, *steps, .start = alignment->window.start};
    VEC_EACH (summary, alignment->job->ranks)
        VEC_PUSH(analysis->ranks, (struct rank_result){.summary = summary});
}

void analysis_measure_steps(struct analysis *analysis, struct step_set *set)
{
    const struct alignment *alignment = analysis->alignment;
    arrival_vec arrivals = arrivals_in(alignment, &(struct step_range){0});
    struct rank_waits *waits = waits_by_rank(&arrivals, analysis->ranks.count);
    step_table_make(&analysis->table, alignment, &arrivals, waits, &analysis->steps);
    analysis->cells = breakdown_make(alignment, &analysis->table, waits);
    waits_free(waits, analysis->ranks.count);

    step_set_prepare(set, alignment, &analysis->table, analysis->cells, &arrivals);
    VEC_EACH (rank, analysis->ranks)
        rank->usual_step = step_set_mean_step(set, rank - analysis->ranks.items);
    VEC_EACH (step, analysis->table.steps)
        analysis->steps_with_calls += step->chosen && step->arrivals;
    analysis->lateness = lateness_by_step(set);
    VEC_FREE(arrivals);
}

void analysis_diagnose(struct analysis *analysis, struct step_set *set,
                       const struct suspects *suspects)
{
    totals_measure(analysis);
    unmatched_count(analysis);
    analysis_measure_steps(analysis, set);
    analysis->judged = measure_judged(analysis, set);
    verdict_decide(analysis, set, suspects);
}

static void describe_usual_gpu(struct analysis *analysis)
{
    struct gpu_health *others = xcalloc(analysis->ranks.count, sizeof *others);
    VEC_EACH (rank, analysis->ranks)
        others[rank - analysis->ranks.items] = rank->gpu;
    VEC_EACH (straggler, analysis->stragglers)
        others[straggler->summary - analysis->job->ranks.items].samples = 0;
    analysis->usual_gpu = gpu_health_median(others, analysis->ranks.count);
    free(others);
}

static void blame_throttling(struct analysis *analysis)
{
    VEC_EACH (finding, analysis->findings.list) {
        if (finding->cause != CAUSE_COMPUTE || finding->stragglers.count == 0)
            continue;
        const struct gpu_health *own =
            &analysis->ranks.items[finding->stragglers.items[0]->candidate.rank_index].gpu;
        if (gpu_health_is_throttled(own, &analysis->usual_gpu))
            finding->cause = CAUSE_THROTTLING;
    }
}

/* A job that ended badly must not pass for healthy by the steps that came before. */
static void doubt_verdict(struct analysis *analysis, enum inconclusive_reason reason)
{
    if (analysis->stragglers.count || analysis->reason != REASON_NONE)
        return;
    analysis->verdict = VERDICT_INCONCLUSIVE;
    analysis->reason = reason;
    analysis->gain = UNKNOWN;
}

static void examine_end(struct analysis *analysis, struct job *job, int64_t hang_after)
{
    struct hang_request request = {analysis->steps, hang_after,
                                   max64(LONG_SILENCE, 3 * max64(analysis->judged.step_time, 0))};
    analysis->crash = crash_find(job, analysis->alignment->clocks);
    analysis->hang = hang_find(job, &request, &analysis->crash);
    if (analysis->hang.status == HANG_FOUND)
        verdict_set_hang(analysis);
    else if (analysis->hang.status == HANG_AFTER_CRASH)
        doubt_verdict(analysis, REASON_CRASH);
    else if (analysis->hang.status == HANG_UNPROVEN && job_provides(job, IS_SNAPSHOT))
        doubt_verdict(analysis, REASON_OPEN_CALL);
    else if (analysis->hang.status == HANG_UNPROVEN && hang_could_hide(job))
        doubt_verdict(analysis, REASON_SILENCE);
}

void analysis_conclude(struct analysis *analysis, int64_t hang_after)
{
    examine_end(analysis, analysis->alignment->job, hang_after);
    describe_usual_gpu(analysis);
    blame_throttling(analysis);
    analysis->earlier = earlier_steps_find(analysis);
    unmatched_warn(analysis);
}

void analysis_run(struct analysis *analysis, const struct alignment *alignment,
                  const struct step_range *steps, int64_t hang_after)
{
    struct step_set set;
    analysis_start(analysis, alignment, steps);
    analysis_diagnose(analysis, &set, NULL);
    step_set_free(&set);
    analysis_conclude(analysis, hang_after);
}

void analysis_of_steps(struct analysis *analysis, const struct alignment *alignment,
                       const struct step_range *steps)
{
    struct step_set set;
    analysis_start(analysis, alignment, steps);
    analysis_measure_steps(analysis, &set);
    step_set_free(&set);
}

int64_t analysis_what_if_step(const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    if (judged->steps == 0 || analysis->gain == UNKNOWN)
        return UNKNOWN;
    return (judged->time - analysis->gain) / (int64_t)judged->steps;
}

double analysis_throughput_gain(const struct analysis *analysis)
{
    if (analysis->gain == UNKNOWN)
        return NAN;
    return (double)analysis->gain / (double)(analysis->judged.time - analysis->gain);
}

int64_t analysis_step_start(const struct analysis *analysis, size_t judged_step)
{
    int64_t start = INT64_MAX;
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        const struct step_span *span = step_table_span(&analysis->table, rank_index,
                                                       analysis->table.judged.items[judged_step]);
        start = step_span_is_present(span) ? min64(start, span->device.start) : start;
    }
    return start == INT64_MAX ? analysis->start : start;
}

const struct straggler **analysis_stragglers_by_rank(const struct analysis *analysis)
{
    const struct straggler **named = xcalloc(analysis->ranks.count, sizeof *named);
    VEC_EACH (straggler, analysis->stragglers)
        named[straggler->summary - analysis->job->ranks.items] = straggler;
    return named;
}

void analysis_free(struct analysis *analysis)
{
    VEC_FREE(analysis->ranks);
    VEC_FREE(analysis->worst);
    findings_free(&analysis->findings);
    step_table_free(&analysis->table);
    traffic_free(&analysis->traffic);
    free(analysis->cells);
    free(analysis->lateness);
    hang_free(&analysis->hang);
    crash_free(&analysis->crash);
    copies_free(&analysis->copies);
    earlier_steps_free(&analysis->earlier);
}
