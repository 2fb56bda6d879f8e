/* Hooks on NCCL's own functions, for where the plugin does not run: before NCCL 2.26, and when the
 * job has another plugin. They know no algorithm or protocol. */
#include "collector/gpu/cupti.h"
#include "collector/gpu/nccl_handles.h"
#include "collector/inject/hook.h"

enum {
    NCCL_OK = 0,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_IN_PROGRESS = 7
};

struct unique_id {
    char bytes[128];
};

static THREAD_LOCAL struct {
    int64_t plan; /* of the operations in the open group, or 0 */
    int depth;    /* of groups */
    bool inside;  /* NCCL calls some of its own functions through us */
    bool creates; /* the open group makes communicators */
} caller;

/* Declares `real`, and passes the call straight on if it is NCCL's own. */
#define FIND_REAL(name, ...)                                                                       \
    static struct hook hook = {.symbol = #name};                                                   \
    __typeof__(name) *real = hook_target(&hook, __builtin_return_address(0));                      \
    if (!real)                                                                                     \
        return NCCL_SYSTEM_ERROR;                                                                  \
    if (caller.inside || !session_has_recorder())                                                  \
    return real(__VA_ARGS__)

#define FORWARD(...)                                                                               \
    ({                                                                                             \
        caller.inside = true;                                                                      \
        int forwarded = real(__VA_ARGS__);                                                         \
        caller.inside = false;                                                                     \
        forwarded;                                                                                 \
    })

/* NCCL launches at the end of the outermost group, or of a call that is in none. */
static int launched(int result, int64_t start)
{
    if (caller.depth > 0 || !caller.plan)
        return result;
    unsigned flags = result == NCCL_OK            ? NCCL_PLAN_WHOLE_CALL
                     : result == NCCL_IN_PROGRESS ? NCCL_PLAN_DEFERRED
                                                  : NCCL_PLAN_FAILED;
    nccl_emit_plan(caller.plan, start, monotonic_ns(), flags);
    caller.plan = 0;
    return result;
}

/* Before the call, since the call itself can be what hangs. Returns the time, if it is needed. */
static int64_t enqueue(const void *real, void *handle, enum nccl_function function, size_t count,
                       int type, int peer)
{
    bool is_collective = nccl_function_is_collective(function);
    struct nccl_communicator *comm = nccl_handle_use(real, handle);
    if (!comm || (count == 0 && is_collective))
        return 0;
    caller.plan = caller.plan ? caller.plan : nccl_new_plan();
    struct nccl_operation operation = {
        .time = monotonic_ns(),
        .plan = caller.plan,
        .function = function,
        .type = type >= 0 && type + 1 < NCCL_TYPE_COUNT ? type + 1 : NCCL_TYPE_UNKNOWN,
        .count = count,
        .peer = peer,
        .number = -1,
        .counted = is_collective};
    nccl_emit_operation(comm, &operation);
    return operation.time;
}

/* The parameters must include `count`, `type` and `comm`. */
#define OPERATION(name, function, peer, parameters, ...)                                           \
    EXPORT int name parameters;                                                                    \
    int name parameters                                                                            \
    {                                                                                              \
        FIND_REAL(name, __VA_ARGS__);                                                              \
        int64_t start = enqueue(real, comm, function, count, type, peer);                          \
        return launched(FORWARD(__VA_ARGS__), start);                                              \
    }

OPERATION(ncclAllReduce, NCCL_ALLREDUCE, -1,
          (const void *in, void *out, size_t count, int type, int how, void *comm, void *stream),
          in, out, count, type, how, comm, stream)
OPERATION(ncclReduceScatter, NCCL_REDUCE_SCATTER, -1,
          (const void *in, void *out, size_t count, int type, int how, void *comm, void *stream),
          in, out, count, type, how, comm, stream)
OPERATION(ncclAllGather, NCCL_ALLGATHER, -1,
          (const void *in, void *out, size_t count, int type, void *comm, void *stream), in, out,
          count, type, comm, stream)
OPERATION(ncclReduce, NCCL_REDUCE, root,
          (const void *in, void *out, size_t count, int type, int how, int root, void *comm,
           void *stream),
          in, out, count, type, how, root, comm, stream)
OPERATION(ncclBroadcast, NCCL_BROADCAST, root,
          (const void *in, void *out, size_t count, int type, int root, void *comm, void *stream),
          in, out, count, type, root, comm, stream)
OPERATION(ncclBcast, NCCL_BROADCAST, root,
          (void *data, size_t count, int type, int root, void *comm, void *stream), data, count,
          type, root, comm, stream)
OPERATION(ncclSend, NCCL_SEND, peer,
          (const void *data, size_t count, int type, int peer, void *comm, void *stream), data,
          count, type, peer, comm, stream)
OPERATION(ncclRecv, NCCL_RECV, peer,
          (void *data, size_t count, int type, int peer, void *comm, void *stream), data, count,
          type, peer, comm, stream)

EXPORT int ncclGroupStart(void);
int ncclGroupStart(void)
{
    FIND_REAL(ncclGroupStart);
    caller.depth++;
    return FORWARD();
}

EXPORT int ncclGroupEnd(void);
int ncclGroupEnd(void)
{
    FIND_REAL(ncclGroupEnd);
    caller.depth -= caller.depth > 0;
    int64_t start = caller.depth == 0 && caller.plan ? monotonic_ns() : 0;
    int result = launched(FORWARD(), start);
    if (caller.depth == 0 && caller.creates) {
        caller.creates = false;
        nccl_handles_collect(real);
    }
    return result;
}

/* Ends a group and launches nothing. */
EXPORT int ncclGroupSimulateEnd(void *estimate);
int ncclGroupSimulateEnd(void *estimate)
{
    FIND_REAL(ncclGroupSimulateEnd, estimate);
    caller.depth -= caller.depth > 0;
    launched(NCCL_SYSTEM_ERROR, monotonic_ns());
    return FORWARD(estimate);
}

static int created(int result, const void *real, void **place, uint64_t hash)
{
    caller.creates |= caller.depth > 0;
    if (place && (result == NCCL_OK || result == NCCL_IN_PROGRESS))
        nccl_handle_created(real, place, hash, result == NCCL_OK && caller.depth == 0);
    return result;
}

static uint64_t hash_of(const struct unique_id *id)
{
    return id ? hash_bytes(HASH_SEED, id, sizeof *id) : 0;
}

EXPORT int ncclCommInitRank(void **comm, int size, struct unique_id id, int index);
int ncclCommInitRank(void **comm, int size, struct unique_id id, int index)
{
    FIND_REAL(ncclCommInitRank, comm, size, id, index);
    return created(FORWARD(comm, size, id, index), real, comm, hash_of(&id));
}

EXPORT int ncclCommInitRankConfig(void **comm, int size, struct unique_id id, int index,
                                  void *config);
int ncclCommInitRankConfig(void **comm, int size, struct unique_id id, int index, void *config)
{
    FIND_REAL(ncclCommInitRankConfig, comm, size, id, index, config);
    return created(FORWARD(comm, size, id, index, config), real, comm, hash_of(&id));
}

EXPORT int ncclCommInitRankScalable(void **comm, int size, int index, int id_count,
                                    struct unique_id *ids, void *config);
int ncclCommInitRankScalable(void **comm, int size, int index, int id_count, struct unique_id *ids,
                             void *config)
{
    FIND_REAL(ncclCommInitRankScalable, comm, size, index, id_count, ids, config);
    return created(FORWARD(comm, size, index, id_count, ids, config), real, comm,
                   hash_of(id_count > 0 ? ids : NULL));
}

EXPORT int ncclCommInitAll(void **comms, int size, const int *devices);
int ncclCommInitAll(void **comms, int size, const int *devices)
{
    FIND_REAL(ncclCommInitAll, comms, size, devices);
    nccl_join(0, 0); /* before the plugin takes this process for one of `size` ranks */
    return FORWARD(comms, size, devices);
}

EXPORT int ncclCommSplit(void *parent, int color, int key, void **comm, void *config);
int ncclCommSplit(void *parent, int color, int key, void **comm, void *config)
{
    FIND_REAL(ncclCommSplit, parent, color, key, comm, config);
    uint64_t hash = nccl_handle_split(real, parent, color);
    int result = FORWARD(parent, color, key, comm, config);
    return created(result, real, color < 0 ? NULL : comm, hash);
}

#define DESTRUCTOR(name)                                                                           \
    EXPORT int name(void *comm);                                                                   \
    int name(void *comm)                                                                           \
    {                                                                                              \
        FIND_REAL(name, comm);                                                                     \
        nccl_handle_destroyed(comm);                                                               \
        int result = FORWARD(comm);                                                                \
        cupti_hurry();                                                                             \
        return result;                                                                             \
    }
DESTRUCTOR(ncclCommDestroy)
DESTRUCTOR(ncclCommAbort)
