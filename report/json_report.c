#include <cJSON.h>
#include <inttypes.h>
#include <math.h>

#include "report/hang_text.h"
#include "report/report.h"

#define SCHEMA 1

/* cJSON's numbers are doubles, which cannot hold every nanosecond count. */
static void add_int(cJSON *object, const char *key, int64_t value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    cJSON_AddRawToObject(object, key, value == UNKNOWN ? "null" : digits);
}

static void add_string(cJSON *object, const char *key, const char *value)
{
    cJSON_AddItemToObject(object, key, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

static cJSON *add_entry(cJSON *array)
{
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddItemToArray(array, entry);
    return entry;
}

static void add_gpu(cJSON *rank, const struct gpu *gpu, const struct gpu_health *health)
{
    if (!gpu->pci_address) {
        cJSON_AddNullToObject(rank, "gpu");
        return;
    }
    cJSON *entry = cJSON_AddObjectToObject(rank, "gpu");
    add_int(entry, "device", gpu->device);
    add_string(entry, "model", gpu->model);
    add_string(entry, "uuid", gpu->uuid);
    add_string(entry, "pci_address", gpu->pci_address);
    add_int(entry, "samples", health->samples);
    add_int(entry, "sm_clock_mhz", health->sm_mhz);
    add_int(entry, "temperature_c", health->celsius);
    cJSON *reasons = health->knows_throttling ? cJSON_CreateObject() : cJSON_CreateNull();
    for (int reason = 0; reason < THROTTLE_REASON_COUNT; reason++)
        if (health->throttled[reason] > 0)
            cJSON_AddNumberToObject(reasons, throttle_reason_name(reason),
                                    round(health->throttled[reason] * 1000) / 1000);
    cJSON_AddItemToObject(entry, "throttled", reasons);
}

static void add_rank(cJSON *ranks, const struct rank_result *rank)
{
    cJSON *entry = add_entry(ranks);
    add_int(entry, "rank", rank->digest->rank);
    add_string(entry, "host", rank->digest->host);
    add_int(entry, "events", (int64_t)rank->digest->event_count);
    add_int(entry, "wait_ns", rank->wait);
    add_int(entry, "exposed_wait_ns", rank->exposed_wait);
    add_int(entry, "transfer_ns", rank->transfer);
    add_int(entry, "caused_wait_ns", rank->caused_wait);
    add_int(entry, "last_arrivals", rank->last_arrivals);

    cJSON *clock = cJSON_AddObjectToObject(entry, "clock");
    add_int(clock, "offset_ns", rank->clock_offset);
    cJSON_AddNumberToObject(clock, "drift_ppm", round(rank->clock_drift_ppm * 100) / 100);
    add_int(clock, "uncertainty_ns", rank->clock_uncertainty);
    add_string(clock, "source", clock_source_name(rank->clock_source));

    add_int(entry, "steps", rank->step_count);
    add_int(entry, "step_ns", rank->step_time);
    add_int(entry, "compute_ns", rank->compute);
    add_int(entry, "collectives", rank->call_count);
    add_int(entry, "collective_ns", rank->time_in_calls);
    add_int(entry, "unmatched", rank->unmatched);
    add_string(entry, "affinity", rank->digest->affinity);
    add_string(entry, "ended", rank->digest->ending);
    add_int(entry, "kernels", rank->digest->kernel_count ? rank->digest->kernel_count : UNKNOWN);
    add_int(entry, "kernel_ns", rank->digest->kernel_count ? rank->digest->kernel_time : UNKNOWN);
    add_gpu(entry, &rank->digest->gpu, &rank->gpu);
}

static void add_worst(cJSON *list, const struct worst_collective *worst)
{
    const struct collective *collective = worst->collective;
    cJSON *entry = add_entry(list);
    add_string(entry, "group", collective->team->name);
    add_int(entry, "sequence", collective->sequence);
    add_string(entry, "op", op_name(collective->op));
    add_int(entry, "bytes", collective->bytes);
    add_int(entry, "step", collective->step);
    add_int(entry, "time_ns", worst->time);
    add_int(entry, "last_rank", worst->last_rank);
    add_int(entry, "skew_ns", worst->skew);
    add_int(entry, "transfer_ns", worst->transfer);
}

static void add_hang_members(cJSON *object, const char *key, const struct hang *hang,
                             bool (*belongs)(const struct hang_member *))
{
    cJSON *ranks = cJSON_AddArrayToObject(object, key);
    VEC_EACH (member, hang->members)
        if (belongs(member))
            cJSON_AddItemToArray(ranks, cJSON_CreateNumber(member->rank));
}

static cJSON *hang_object(const struct hang *hang)
{
    cJSON *object = cJSON_CreateObject();
    add_string(object, "group", hang->group->name);
    add_int(object, "sequence", hang->sequence);
    add_string(object, "op", op_name(hang->op));
    add_int(object, "bytes", hang->bytes);
    add_int(object, "waited_ns", hang->waited);
    cJSON_AddBoolToObject(object, "still_running", hang->still_runs);
    add_hang_members(object, "absent_ranks", hang, member_is_absent);
    add_hang_members(object, "entered_ranks", hang, member_has_entered);
    add_hang_members(object, "mismatched_ranks", hang, member_is_mismatched);
    add_hang_members(object, "unknown_ranks", hang, member_is_unknown);
    cJSON *members = cJSON_AddArrayToObject(object, "ranks");
    VEC_EACH (member, hang->members) {
        cJSON *entry = add_entry(members);
        char *last = member->digest ? hang_describe_last(member) : NULL;
        add_int(entry, "rank", member->rank);
        add_string(entry, "state", standing_name(member->standing));
        add_string(entry, "op", member->op == OP_UNKNOWN ? NULL : op_name(member->op));
        add_int(entry, "bytes", member->bytes);
        add_string(entry, "last", last);
        free(last);
    }
    return object;
}

static void add_verdict(cJSON *root, const struct analysis *analysis)
{
    char *summary = report_summary(analysis);
    add_string(root, "verdict", verdict_name(analysis->verdict));
    add_string(root, "summary", summary);
    free(summary);

    cJSON *stragglers = cJSON_AddArrayToObject(root, "stragglers");
    VEC_EACH (straggler, analysis->stragglers) {
        cJSON *entry = add_entry(stragglers);
        add_int(entry, "rank", straggler->digest->rank);
        add_string(entry, "cause", "unknown");
        add_int(entry, "cost_ns_per_step", straggler->cost_per_step);
        add_int(entry, "cost_ns", straggler->cost);
    }
    cJSON *what_if = cJSON_AddObjectToObject(root, "what_if");
    add_int(what_if, "step_ns", analysis->judged.step_time);
    add_int(what_if, "step_without_stragglers_ns", UNKNOWN);
    cJSON_AddItemToObject(root, "hang",
                          analysis->verdict == VERDICT_HANG ? hang_object(&analysis->hang)
                                                            : cJSON_CreateNull());
}

static void *allocate_or_exit(size_t size)
{
    return xcalloc(size, 1);
}

void report_json(FILE *out, const struct analysis *analysis)
{
    const struct job *job = analysis->job;
    cJSON_InitHooks(&(cJSON_Hooks){allocate_or_exit, free});
    cJSON *root = cJSON_CreateObject();
    add_int(root, "schema", SCHEMA);
    add_string(root, "run", job->run);
    add_int(root, "world_size", job->world_size);
    cJSON *missing = cJSON_AddArrayToObject(root, "missing_ranks");
    VEC_EACH (rank, job->missing_ranks)
        cJSON_AddItemToArray(missing, cJSON_CreateNumber(*rank));
    cJSON *collectives = cJSON_AddObjectToObject(root, "collectives");
    add_int(collectives, "matched", (int64_t)analysis->matched);
    add_int(collectives, "unmatched", (int64_t)analysis->unmatched);
    add_verdict(root, analysis);

    cJSON *ranks = cJSON_AddArrayToObject(root, "ranks");
    VEC_EACH (rank, analysis->ranks)
        add_rank(ranks, rank);
    cJSON *worst_list = cJSON_AddArrayToObject(root, "worst_collectives");
    VEC_EACH (worst, analysis->worst)
        add_worst(worst_list, worst);
    cJSON *warnings = cJSON_AddArrayToObject(root, "warnings");
    VEC_EACH (warning, job->warnings)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(*warning));

    char *text = cJSON_Print(root);
    fprintf(out, "%s\n", text);
    free(text);
    cJSON_Delete(root);
}
