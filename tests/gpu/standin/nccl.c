/* libnccl, of the release that STANDIN_NCCL gives. A kernel ends a little after every member's has
 * started, and never if they disagree on what it is. No data moves. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu/standin/nccl_plan.h"

#define TRANSFER (200 * MICROSECOND)

static _Thread_local struct plan *open_plan;
static _Thread_local int depth;

static uint64_t signature_of(const struct plan *plan)
{
    uint64_t hash = HASH_SEED;
    for (const struct operation *next = plan->operations; next < plan->operations + plan->count;
         next++)
        hash = hash_bytes(hash + next->count, next->function, strlen(next->function));
    return hash;
}

static int64_t meet(ncclComm_t comm, uint64_t signature, int64_t start)
{
    int64_t arrival = ++comm->arrivals, last = start;
    struct member *own = &comm->members[comm->rank];
    own->time[arrival % 2] = start;
    own->signature[arrival % 2] = signature;
    own->arrivals = arrival;
    for (struct member *peer = comm->members; peer < comm->members + comm->size; peer++) {
        while (peer->arrivals < arrival || peer->signature[arrival % 2] != signature)
            usleep(100);
        last = max64(last, peer->time[arrival % 2]);
    }
    return last;
}

static int64_t run_kernel(void *context, int64_t start)
{
    struct plan *plan = context;
    profiler_kernel_starts(plan, start);
    int64_t end = is_p2p(plan->operations) ? start + MICROSECOND
                                           : meet(plan->comm, signature_of(plan), start) + TRANSFER;
    while (plan->comm->arrivals == setting("STANDIN_NETWORK_FAILS_AT", -1))
        pause();
    profiler_kernel_ends(plan, end);
    return end;
}

static void *launch(void *plan)
{
    const char *name =
        profiler_version()
            ? "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE"
            : "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t";
    profiler_launch(
        plan, (struct work){
                  WORK_KERNEL, name, {2, 1, 1}, {544, 1, 1}, .run = run_kernel, .context = plan});
    return NULL;
}

static ncclResult_t end_group(void)
{
    struct plan *plan = --depth == 0 ? open_plan : NULL;
    if (!plan)
        return ncclSuccess;
    open_plan = NULL;
    pthread_t helper;
    if (plan->comm->blocking)
        launch(plan);
    else if (pthread_create(&helper, NULL, launch, plan) == 0)
        pthread_join(helper, NULL);
    profiler_group_ends();
    return plan->comm->blocking ? ncclSuccess : ncclInProgress;
}

static ncclResult_t enqueue(const char *function, size_t count, ncclDataType_t type, int peer,
                            ncclComm_t comm, void *stream)
{
    static const struct {
        const char *name;
        size_t size;
    } types[] = {[ncclUint8] = {"Unknown", 1},        [ncclInt32] = {"ncclInt32", 4},
                 [ncclInt64] = {"ncclInt64", 8},      [ncclFloat16] = {"ncclFloat16", 2},
                 [ncclFloat32] = {"ncclFloat32", 4},  [ncclFloat64] = {"ncclFloat64", 8},
                 [ncclBfloat16] = {"ncclBfloat16", 2}};
    if (count == 0 || comm->size == 1)
        return ncclSuccess;
    depth++;
    if (!open_plan) {
        open_plan = calloc(1, sizeof *open_plan);
        *open_plan = (struct plan){comm, stream, .in_graph = standin_is_capturing(stream)};
    }
    struct operation *operation = &open_plan->operations[open_plan->count++];
    *operation = (struct operation){function, types[type].name, count, .peer = peer};
    profiler_api_call(comm, operation, open_plan->in_graph);
    if (!strcmp(function, "AllGather") || !strcmp(function, "Broadcast")) {
        operation->type = "ncclInt8";
        operation->count *= types[type].size;
    }
    return end_group();
}

static ncclComm_t create(const char *memory_name, int size, int rank, bool blocking)
{
    ncclComm_t comm = calloc(1, sizeof *comm);
    *comm = (struct ncclComm){rank, size, .blocking = blocking,
                              .hash = hash_bytes(HASH_SEED, memory_name, strlen(memory_name))};
    snprintf(comm->memory_name, sizeof comm->memory_name, "%s", memory_name);
    size_t bytes = MOST_RANKS * sizeof *comm->members;
    int memory = shm_open(memory_name, O_RDWR | O_CREAT, 0600);
    if (ftruncate(memory, (off_t)bytes) != 0)
        abort();
    comm->members = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    close(memory);
    meet(comm, 0, 0);
    shm_unlink(memory_name);
    profiler_attach(comm);
    return comm;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

ncclResult_t ncclGetVersion(int *version)
{
    *version = (int)setting("STANDIN_NCCL", 22809);
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, "/ddptrace-standin-%d-%lld", (int)getpid(),
             (long long)wall_ns());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    *comm = create(id.internal, size, rank, true);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    *comm = create(id.internal, size, rank, config->blocking);
    return config->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *comm,
                           ncclConfig_t *config)
{
    int split = parent->splits++, size = 0, rank = 0;
    char name[160];
    parent->members[parent->rank].colors[split] = color + 1;
    meet(parent, 0, 0);
    for (int i = 0; i < parent->size; i++) {
        size += parent->members[i].colors[split] == color + 1;
        rank += parent->members[i].colors[split] == color + 1 && i < parent->rank;
    }
    snprintf(name, sizeof name, "%.100s-%d-%d", parent->memory_name, split, color);
    *comm = create(name, size, rank, parent->blocking);
    return parent->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    profiler_detach(comm);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *result)
{
    return *result = ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size)
{
    *size = comm->size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    *rank = comm->rank;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    return end_group();
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue("AllReduce", count, type, 0, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *in, void *out, size_t count, ncclDataType_t type,
                               ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue("ReduceScatter", count, type, 0, comm, stream);
}

ncclResult_t ncclAllGather(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return enqueue("AllGather", count, type, 0, comm, stream);
}

ncclResult_t ncclReduce(const void *in, void *out, size_t count, ncclDataType_t type,
                        ncclRedOp_t how, int root, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue("Reduce", count, type, root, comm, stream);
}

ncclResult_t ncclBroadcast(const void *in, void *out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream)
{
    return enqueue("Broadcast", count, type, root, comm, stream);
}

/* Through the symbol table, as in NCCL, so a hook sees both calls. */
ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return enqueue("Send", count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return enqueue("Recv", count, type, peer, comm, stream);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
