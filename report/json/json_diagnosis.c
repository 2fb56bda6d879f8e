#include "report/json/json_diagnosis.h"

#include "merger/windows.h"
#include "report/json/json_fields.h"
#include "report/json/json_findings.h"
#include "report/prose/finding_advice.h"
#include "report/prose/headline.h"

/* As [first, last] ranges, so that many steps take little room. */
static void add_late_steps(cJSON *when, const struct step_table *table, const index_vec *steps)
{
    cJSON *runs = cJSON_AddArrayToObject(when, "steps");
    for (size_t first = 0, last = 0; first < steps->count; first = ++last) {
        const struct job_step *all = table->steps.items;
        while (last + 1 < steps->count &&
               all[steps->items[last + 1]].number == job_step_last(&all[steps->items[last]]) + 1)
            last++;
        const double run[] = {(double)all[steps->items[first]].number,
                              (double)job_step_last(&all[steps->items[last]])};
        cJSON_AddItemToArray(runs, cJSON_CreateDoubleArray(run, 2));
    }
}

static void add_when(cJSON *entry, const struct analysis *analysis,
                     const struct straggler *straggler)
{
    const struct timing *timing = &straggler->candidate.timing;
    if (!analysis->judged.slices_are_steps) {
        cJSON_AddNullToObject(entry, "when");
        return;
    }
    cJSON *when = cJSON_AddObjectToObject(entry, "when");
    add_string(when, "pattern", pattern_name(timing->pattern));
    add_int(when, "first_step", analysis_judged_step(analysis, timing->first));
    add_int(when, "last_step", analysis_last_judged_step(analysis, timing->last));
    add_int(when, "every", timing->pattern == PATTERN_EVERY ? timing->every : UNKNOWN);
    add_int(when, "late_steps", (int64_t)timing->count);
    add_late_steps(when, &analysis->table, &straggler->candidate.steps);
}

static void add_straggler(cJSON *list, const struct analysis *analysis,
                          const struct straggler *straggler)
{
    const struct diagnosis *diagnosis = &straggler->diagnosis;
    cJSON *entry = add_entry(list);
    add_int(entry, "rank", straggler->summary->rank);
    add_string(entry, "cause", cause_name(diagnosis->cause));
    add_int(entry, "cost_ns_per_step", analysis_per_step(analysis, straggler->cost));
    add_int(entry, "cost_ns", straggler->cost);
    add_int(entry, "gain_ns_per_step", analysis_per_step(analysis, straggler->gain));
    add_string(entry, "detail", cause_detail_name(diagnosis->detail));
    add_string(entry, "second_cause",
               diagnosis->second_cause == CAUSE_UNKNOWN ? NULL
                                                        : cause_name(diagnosis->second_cause));
    add_int(entry, "own_ns", diagnosis->own);
    add_int(entry, "peers_ns", diagnosis->peers);
    add_evidence(entry, "evidence", &diagnosis->evidence, "own", "peers");
    add_when(entry, analysis, straggler);
    cJSON_AddBoolToObject(entry, "whole_host", straggler->with_whole_host);
    cJSON_AddBoolToObject(entry, "hidden", straggler->candidate.is_hidden);
    add_string(entry, "check", straggler_advice(analysis, straggler));
}

static void add_heavy_stage_ranks(cJSON *root, const struct stragglers *stragglers)
{
    int_vec ranks = {0};
    VEC_EACH (other, stragglers->others)
        if (other->fault == FAULT_HEAVY_STAGE)
            VEC_PUSH(ranks, other->summary->rank);
    VEC_SORT(ranks, compare_int);
    add_ranks(root, "heavy_stage_ranks", &ranks);
    VEC_FREE(ranks);
}

void json_diagnosis_add(cJSON *root, const struct analysis *analysis)
{
    char *summary = headline_make(analysis, HEADLINE_USUAL);
    add_string(root, "verdict", verdict_name(analysis->verdict));
    add_string(root, "summary", summary);
    free(summary);
    json_findings_add(root, analysis);

    cJSON *stragglers = cJSON_AddArrayToObject(root, "stragglers");
    VEC_EACH (straggler, analysis->stragglers)
        add_straggler(stragglers, analysis, straggler);
    cJSON *what_if = cJSON_AddObjectToObject(root, "what_if");
    add_int(what_if, "step_ns", analysis->judged.step_time);
    add_int(what_if, "step_without_stragglers_ns", analysis_what_if_step(analysis));
    add_rounded(what_if, "throughput_gain", analysis_throughput_gain(analysis), 4);
    cJSON *steps = cJSON_AddObjectToObject(root, "steps");
    add_string(steps, "source", step_source_name(analysis->table.source));
    add_int(steps, "judged", (int64_t)analysis->judged.steps);
    add_int(steps, "warm_up", (int64_t)analysis->judged.warm_up_steps);
    add_int(steps, "windows", analysis->windows ? (int64_t)windows_count(analysis->windows) : 1);
    add_int(steps, "resolution", (int64_t)analysis_resolution(analysis));
    add_heavy_stage_ranks(root, &analysis->findings.stragglers);
}
