#include "trace/nsight/export_ranks.h"

#include <inttypes.h>

#include "trace/nsight/table_scan.h"

#define MAX_RANKS_IN_FILE 65535

static size_t devices_with_nccl(const struct process *process)
{
    size_t count = 0;
    VEC_EACH (use, process->devices)
        count += use->nccl_kernels > 0;
    return count;
}

static bool communicates(const struct process *process)
{
    return devices_with_nccl(process) || process->calls_nccl || process->rank >= 0;
}

/* A rank may touch its peers' GPUs too. */
static int main_device(const struct process *process)
{
    const struct device_use *best = process->devices.items;
    VEC_EACH (use, process->devices)
        if (use->nccl_kernels != best->nccl_kernels ? use->nccl_kernels > best->nccl_kernels
                                                    : use->work > best->work)
            best = use;
    return best ? best->device : 0;
}

static void add_claims(rank_claim_vec *claims, const struct nsight_export *export,
                       const struct process *process)
{
    struct rank_claim claim = {{0}, .rank = -1};
    claim.part.index = (uint64_t)(process - export->processes.items);
    claim.part.pid = process->pid;
    claim.part.device = (uint64_t)main_device(process);
    claim.part.is_one_device = devices_with_nccl(process) > 1;
    claim.part.lacks_payloads =
        export->has_payload_schemas && process->calls_nccl && !process->has_payloads;
    if (!claim.part.is_one_device)
        VEC_PUSH(*claims, claim);
    VEC_EACH (use, process->devices) {
        claim.part.device = (uint64_t)use->device;
        if (claim.part.is_one_device && use->nccl_kernels && claims->count < MAX_RANKS_IN_FILE)
            VEC_PUSH(*claims, claim);
    }
}

/* A process that never communicates is a rank only if its GPU is its own. Otherwise it is a data
 * loader, a compiler or the like. */
static rank_claim_vec choose_processes(const struct nsight_export *export, const char *path,
                                       string_vec *warnings)
{
    rank_claim_vec claims = {0};
    bool is_taken[MAX_DEVICES] = {0};
    size_t helpers = 0;
    uint32_t helper = 0;
    VEC_EACH (process, export->processes)
        VEC_EACH (use, process->devices)
            is_taken[use->device] |=
                use->nccl_kernels || (communicates(process) && use->device == main_device(process));
    VEC_EACH (process, export->processes) {
        if (process->devices.count == 0 && !process->calls_mpi)
            continue;
        if (communicates(process) || !is_taken[main_device(process)])
            add_claims(&claims, export, process);
        else if (helpers++ == 0)
            helper = process->pid;
    }
    if (helpers)
        WARN(warnings,
             "%s: left out process %" PRIu32 "%s, which used a rank's GPU but never communicated.",
             path, helper, helpers > 1 ? " and others" : "");
    return claims;
}

static int by_device_and_pid(const void *a, const void *b)
{
    union export_part left = ((const struct rank_claim *)a)->part,
                      right = ((const struct rank_claim *)b)->part;
    return left.device != right.device ? COMPARE((int)left.device, (int)right.device)
                                       : COMPARE((int)left.pid, (int)right.pid);
}

static struct membership largest_communicator(const struct process *process)
{
    struct membership largest = {0};
    VEC_EACH (membership, process->communicators)
        largest = membership->size > largest.size ? *membership : largest;
    return largest;
}

/* Only a communicator of all the file's ranks can be that of the job. */
static bool share_largest_communicator(const struct nsight_export *export,
                                       const rank_claim_vec *claims)
{
    struct membership first =
        largest_communicator(&export->processes.items[claims->items->part.index]);
    VEC_EACH (claim, *claims) {
        struct membership own = largest_communicator(&export->processes.items[claim->part.index]);
        if (claim->part.is_one_device || own.id != first.id || own.size != first.size)
            return false;
    }
    return first.size > 1 && (size_t)first.size >= claims->count &&
           first.size >= export->world_size;
}

static void claim_rank(struct rank_claim *claim, enum rank_evidence evidence, int64_t rank,
                       int world_size)
{
    if (rank >= MAX_RANKS)
        return;
    claim->part.evidence = evidence;
    claim->rank = (int)rank;
    claim->world_size = world_size;
}

/* The environment is the profiler's own. Around a launcher of several ranks, it numbers nodes. */
rank_claim_vec export_ranks_find(const struct nsight_export *export, const char *path,
                                 string_vec *warnings)
{
    rank_claim_vec claims = choose_processes(export, path, warnings);
    VEC_SORT(claims, by_device_and_pid);
    bool asks_nccl = claims.count && share_largest_communicator(export, &claims);
    VEC_EACH (claim, claims) {
        const struct process *process = &export->processes.items[claim->part.index];
        struct membership largest = largest_communicator(process);
        bool is_launched_alone = claims.count == 1 && export->rank >= 0;
        if (process->rank >= 0 && !claim->part.is_one_device)
            claim_rank(claim, RANK_STATED, process->rank, process->world_size);
        else if (asks_nccl && (!is_launched_alone || largest.size > export->world_size) &&
                 (!is_launched_alone || export->world_size))
            claim_rank(claim, RANK_FROM_NCCL, largest.index, largest.size);
        else if (is_launched_alone)
            claim_rank(claim, RANK_STATED, export->rank, export->world_size);
        else if (export->rank >= 0)
            claim_rank(claim, RANK_OF_NODE,
                       export->rank * (int64_t)claims.count + (claim - claims.items), 0);
    }
    return claims;
}

struct exported_rank export_rank_at(const struct nsight_export *export, union export_part part)
{
    return (struct exported_rank){
        export, part.index < export->processes.count ? &export->processes.items[part.index] : NULL,
        part.is_one_device ? (int)part.device : ALL_DEVICES};
}
