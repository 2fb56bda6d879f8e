#include "report/json/json_report.h"

#include "report/common/format.h"
#include "report/json/json_diagnosis.h"
#include "report/json/json_fields.h"
#include "report/json/json_hang.h"
#include "report/json/json_history.h"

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
            add_rounded(reasons, throttle_reason_name(reason), health->throttled[reason], 3);
    cJSON_AddItemToObject(entry, "throttled", reasons);
}

static void add_rank(cJSON *ranks, const struct rank_result *rank)
{
    cJSON *entry = add_entry(ranks);
    add_int(entry, "rank", rank->summary->rank);
    add_string(entry, "host", rank->summary->host);
    add_int(entry, "events", (int64_t)rank->summary->event_count);
    add_int(entry, "wait_ns", rank->wait);
    add_int(entry, "exposed_wait_ns", rank->exposed_wait);
    add_int(entry, "transfer_ns", rank->transfer);
    add_int(entry, "caused_wait_ns", rank->caused_wait);
    add_int(entry, "last_arrivals", rank->last_arrivals);

    cJSON *clock = cJSON_AddObjectToObject(entry, "clock");
    add_int(clock, "offset_ns", rank->clock_offset);
    add_rounded(clock, "drift_ppm", rank->clock_drift_ppm, 2);
    add_int(clock, "uncertainty_ns", rank->clock_uncertainty);
    add_string(clock, "source", clock_source_name(rank->clock_source));

    add_int(entry, "steps", rank->step_count);
    add_int(entry, "step_ns", rank->step_time);
    add_int(entry, "compute_ns", rank->compute);
    add_int(entry, "collectives", rank->call_count);
    add_int(entry, "collective_ns", rank->time_in_calls);
    add_int(entry, "unmatched", rank->unmatched);
    add_string(entry, "affinity", rank->summary->affinity);
    add_string(entry, "ended", rank->summary->ending);
    add_int(entry, "kernels", rank->summary->kernel_count ? rank->summary->kernel_count : UNKNOWN);
    add_int(entry, "kernel_ns", rank->summary->kernel_count ? rank->summary->kernel_time : UNKNOWN);
    add_gpu(entry, &rank->summary->gpu, &rank->gpu);
    add_breakdown(entry, "breakdown", &rank->usual_step);
}

static void add_worst(cJSON *list, const struct worst_collective *worst)
{
    const struct collective *collective = worst->collective;
    cJSON *entry = add_entry(list);
    add_string(entry, "group", collective->comm->name);
    add_int(entry, "sequence", collective->sequence);
    add_string(entry, "op", op_name(collective->op));
    add_int(entry, "bytes", collective->bytes);
    add_int(entry, "step", collective->step);
    add_int(entry, "time_ns", worst->time);
    add_int(entry, "last_rank", worst->last_rank);
    add_int(entry, "skew_ns", worst->skew);
    add_int(entry, "transfer_ns", worst->transfer);
}

static void add_spread(cJSON *object, const char *key, struct spread spread)
{
    cJSON *entry = cJSON_AddObjectToObject(object, key);
    add_int(entry, "median", spread.median);
    add_int(entry, "p95", spread.p95);
    add_int(entry, "max", spread.max);
}

static cJSON *add_comm_entry(cJSON *list, const struct job *job, const struct communicator *comm)
{
    cJSON *entry = add_entry(list);
    char *members = format_members(job, comm);
    add_string(entry, "group", comm->name);
    add_string(entry, "members", members);
    add_int(entry, "group_size", (int64_t)comm->members.count);
    free(members);
    return entry;
}

static void add_traffic(cJSON *root, const struct analysis *analysis)
{
    cJSON *rows = cJSON_AddArrayToObject(root, "traffic");
    VEC_EACH (row, analysis->traffic.rows) {
        cJSON *entry = add_comm_entry(rows, analysis->job, row->comm);
        add_string(entry, "op", op_name(row->op));
        add_int(entry, "bytes", row->bytes);
        add_int(entry, "count", (int64_t)row->count);
        add_spread(entry, "skew_ns", row->skew);
        add_spread(entry, "transfer_ns", row->transfer);
        add_rounded(entry, "algbw_gb_s", row->algorithm_bandwidth, 6);
        add_rounded(entry, "busbw_gb_s", row->bus_bandwidth, 6);
    }
    cJSON *slow = cJSON_AddArrayToObject(root, "slow_groups");
    VEC_EACH (group, analysis->findings.links.slow) {
        if (!group->is_slow_group)
            continue;
        cJSON *entry = add_comm_entry(slow, analysis->job, group->comm);
        cJSON *ranks = cJSON_AddArrayToObject(entry, "ranks");
        VEC_EACH (member, group->comm->members)
            cJSON_AddItemToArray(
                ranks, cJSON_CreateNumber(analysis->job->ranks.items[member->rank_index].rank));
        add_int(entry, "transfer_ns", group->transfer);
        add_int(entry, "siblings_transfer_ns", group->usual_transfer);
    }
}

static void add_matches(cJSON *root, const char *key, size_t matched, size_t unmatched)
{
    cJSON *entry = cJSON_AddObjectToObject(root, key);
    add_int(entry, "matched", (int64_t)matched);
    add_int(entry, "unmatched", (int64_t)unmatched);
}

static void add_stalls(cJSON *root, const struct analysis *analysis)
{
    const struct arrival *late = &analysis->stall.arrival;
    cJSON *stall = late->collective ? cJSON_AddObjectToObject(root, "stall")
                                    : cJSON_AddNullToObject(root, "stall");
    if (late->collective) {
        add_int(stall, "rank", analysis->job->ranks.items[arrival_rank_index(late)].rank);
        add_int(stall, "step", late->collective->step);
        add_int(stall, "wait_ns", analysis->stall.wait);
    }
    add_int(root, "unsampled_steps", (int64_t)analysis->table.unsampled);
}

cJSON *json_report_tree(const struct analysis *analysis)
{
    const struct job *job = analysis->job;
    cJSON *root = json_root_new();
    add_string(root, "run", job->run);
    add_int(root, "world_size", job->world_size);
    add_ranks(root, "missing_ranks", &job->missing_ranks);
    add_matches(root, "collectives", analysis->matched, analysis->unmatched);
    add_matches(root, "sends", analysis->matched_p2p, analysis->others_unmatched.p2p);
    json_diagnosis_add(root, analysis);
    add_stalls(root, analysis);
    json_hang_add(root, analysis);
    json_history_add(root, &analysis->earlier);

    cJSON *ranks = cJSON_AddArrayToObject(root, "ranks");
    VEC_EACH (rank, analysis->ranks)
        add_rank(ranks, rank);
    cJSON *worst_list = cJSON_AddArrayToObject(root, "worst_collectives");
    VEC_EACH (worst, analysis->worst)
        add_worst(worst_list, worst);
    add_traffic(root, analysis);
    add_warnings(root, job);
    return root;
}

void json_report_write(FILE *out, const struct analysis *analysis,
                       const struct view_options *options)
{
    (void)options;
    json_root_print(out, json_report_tree(analysis));
}
