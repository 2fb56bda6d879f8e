#include "report/json/json_comparison.h"

#include "report/json/json_diagnosis.h"
#include "report/json/json_fields.h"
#include "report/json/json_findings.h"

static const char *const side_names[] = {"before", "after"};

static void add_traffic_change(cJSON *list, const struct traffic_change *change)
{
    cJSON *entry = add_entry(list);
    add_string(entry, "op", op_name(change->op));
    add_int(entry, "bytes", change->bytes);
    add_int(entry, "group_size", (int64_t)change->group_size);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        cJSON *figures = cJSON_AddObjectToObject(entry, side_names[side]);
        add_rounded(figures, "calls_per_step", change->calls[side], 2);
        add_int(figures, "transfer_ns", change->transfer[side]);
        add_int(figures, "skew_ns", change->skew[side]);
    }
}

static void add_finding_changes(cJSON *root, const struct comparison *comparison)
{
    cJSON *findings = cJSON_AddObjectToObject(root, "findings"), *lists[FATE_COUNT];
    for (enum finding_fate fate = 0; fate < FATE_COUNT; fate++)
        lists[fate] = cJSON_AddArrayToObject(findings, finding_fate_name(fate));
    VEC_EACH (change, comparison->findings) {
        cJSON *entry = add_entry(lists[change->fate]);
        add_string(entry, "kind", finding_kind_name(change->in[finding_change_side(change)]->kind));
        int64_t gains[SIDE_COUNT] = {UNKNOWN, UNKNOWN};
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            if (!change->in[side]) {
                cJSON_AddNullToObject(entry, side_names[side]);
                continue;
            }
            json_finding_fill(cJSON_AddObjectToObject(entry, side_names[side]),
                              comparison->runs[side], change->in[side]);
            gains[side] = analysis_per_step(comparison->runs[side], change->in[side]->gain.value);
        }
        bool has_both = gains[BEFORE] != UNKNOWN && gains[AFTER] != UNKNOWN;
        add_int(entry, "gain_change_ns_per_step",
                has_both ? gains[AFTER] - gains[BEFORE] : UNKNOWN);
    }
}

void json_comparison_write(FILE *out, const struct comparison *comparison)
{
    cJSON *root = json_root_new();
    add_rounded(root, "speed_change", comparison_speed_change(comparison), 4);
    add_finding_changes(root, comparison);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct analysis *run = comparison->runs[side];
        cJSON *entry = cJSON_AddObjectToObject(root, side_names[side]);
        add_string(entry, "run", run->job->run);
        add_int(entry, "world_size", run->job->world_size);
        json_diagnosis_add(entry, run);
        add_breakdown(entry, "breakdown", &comparison->usual_step[side]);
        add_warnings(entry, run->job);
    }
    cJSON *ranks = cJSON_AddArrayToObject(root, "ranks");
    VEC_EACH (change, comparison->ranks) {
        cJSON *entry = add_entry(ranks);
        add_int(entry, "rank", change->rank);
        for (enum side side = 0; side < SIDE_COUNT; side++)
            add_breakdown(
                entry, side_names[side],
                &comparison->runs[side]->ranks.items[change->rank_indices[side]].usual_step);
    }
    add_evidence(root, "changes_on_first_rank", &comparison->on_first_rank, "after", "before");
    add_evidence(root, "changes_on_typical_rank", &comparison->on_typical_rank, "after", "before");
    cJSON *traffic = cJSON_AddArrayToObject(root, "traffic");
    VEC_EACH (change, comparison->traffic)
        add_traffic_change(traffic, change);
    json_root_print(out, root);
}
