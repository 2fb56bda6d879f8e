/* Hooks on NCCL's own functions, for where the plugin does not run: before NCCL 2.26, and when the
 * job has another plugin. They know no algorithm or protocol. tests/gpu/nccl_calls.txt lists the
 * functions that are not hooked, and why. */
#include "collector/gpu/cupti.h"
#include "collector/gpu/devices.h"
#include "collector/gpu/nccl_handles.h"
#include "collector/gpu/nccl_plugin.h"
#include "collector/inject/life.h"
#include "collector/inject/rebind.h"

enum {
    NCCL_OK = 0,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_IN_PROGRESS = 7
};

struct unique_id {
    char bytes[128];
};

static THREAD_LOCAL struct {
    int64_t plan;  /* of the operations in the open group, or 0 */
    int depth;     /* of groups */
    bool inside;   /* NCCL calls some of its own functions through us */
    bool creates;  /* the open group makes communicators */
    int64_t setup; /* of the first that it makes, or 0 */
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
                       int type, int peer, void *stream)
{
    bool is_collective = nccl_function_is_collective(function);
    struct nccl_communicator *comm = nccl_handle_use(real, handle, stream);
    if (!comm || (count == 0 && is_collective))
        return 0;
    caller.plan = caller.plan ? caller.plan : nccl_new_plan();
    bool in_graph = devices_is_capturing(stream);
    struct nccl_operation operation = {
        .time = monotonic_ns(),
        .plan = caller.plan,
        .function = function,
        .type = type >= 0 && type + 1 < NCCL_TYPE_COUNT ? type + 1 : NCCL_TYPE_UNKNOWN,
        .count = count,
        .peer = peer,
        .number = -1,
        .sequence = is_collective && !in_graph ? nccl_next_sequence(comm) : -1,
        .flags = in_graph ? NCCL_OP_IN_GRAPH : 0};
    nccl_emit_operation(comm, &operation);
    return operation.time;
}

/* The parameters must include `count`, `type`, `comm` and `stream`. */
#define HOOK(linkage, name, function, peer, parameters, ...)                                       \
    linkage int name parameters;                                                                   \
    int name parameters                                                                            \
    {                                                                                              \
        FIND_REAL(name, __VA_ARGS__);                                                              \
        int64_t start = enqueue(real, comm, function, count, type, peer, stream);                  \
        return launched(FORWARD(__VA_ARGS__), start);                                              \
    }
#define OPERATION(...) HOOK(EXPORT, __VA_ARGS__)

/* From NCCL 2.31 each collective has a second form, which takes settings. */
#define UNPACK(...) __VA_ARGS__
#define COLLECTIVE(linkage, name, function, peer, parameters, ...)                                 \
    HOOK(linkage, name, function, peer,                                                            \
         (const void *in, void *out, size_t count, int type, UNPACK parameters, void *stream), in, \
         out, count, type, __VA_ARGS__, stream)                                                    \
    HOOK(static, name##Config, function, peer,                                                     \
         (const void *in, void *out, size_t count, int type, UNPACK parameters, void *stream,      \
          const void *config),                                                                     \
         in, out, count, type, __VA_ARGS__, stream, config)

COLLECTIVE(EXPORT, ncclAllReduce, NCCL_ALLREDUCE, -1, (int how, void *comm), how, comm)
COLLECTIVE(EXPORT, ncclReduceScatter, NCCL_REDUCE_SCATTER, -1, (int how, void *comm), how, comm)
COLLECTIVE(EXPORT, ncclAllGather, NCCL_ALLGATHER, -1, (void *comm), comm)
COLLECTIVE(EXPORT, ncclReduce, NCCL_REDUCE, root, (int how, int root, void *comm), how, root, comm)
COLLECTIVE(EXPORT, ncclBroadcast, NCCL_BROADCAST, root, (int root, void *comm), root, comm)
COLLECTIVE(static, ncclAlltoAll, NCCL_ALLTOALL, -1, (void *comm), comm)
COLLECTIVE(static, ncclGather, NCCL_GATHER, root, (int root, void *comm), root, comm)
COLLECTIVE(static, ncclScatter, NCCL_SCATTER, root, (int root, void *comm), root, comm)
OPERATION(ncclBcast, NCCL_BROADCAST, root,
          (void *data, size_t count, int type, int root, void *comm, void *stream), data, count,
          type, root, comm, stream)
OPERATION(ncclSend, NCCL_SEND, peer,
          (const void *data, size_t count, int type, int peer, void *comm, void *stream), data,
          count, type, peer, comm, stream)
OPERATION(ncclRecv, NCCL_RECV, peer,
          (void *data, size_t count, int type, int peer, void *comm, void *stream), data, count,
          type, peer, comm, stream)

/* `size` is 0 if unknown. */
static void begin_setup(uint64_t key, int size)
{
    if (!caller.setup && key)
        caller.setup = life_setup_begin(&(struct setup_details){SETUP_GROUP, key, .size = size});
}

static void end_setup(int result)
{
    life_setup_end(caller.setup, result != NCCL_OK && result != NCCL_IN_PROGRESS);
    caller.setup = 0;
}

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
        end_setup(result);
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

static void hook_newer_calls(const void *real);

static int created(int result, const void *real, void **place, uint64_t hash)
{
    hook_newer_calls(real);
    caller.creates |= caller.depth > 0;
    if (caller.depth == 0)
        end_setup(result);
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
    begin_setup(hash_of(&id), size);
    return created(FORWARD(comm, size, id, index), real, comm, hash_of(&id));
}

EXPORT int ncclCommInitRankConfig(void **comm, int size, struct unique_id id, int index,
                                  void *config);
int ncclCommInitRankConfig(void **comm, int size, struct unique_id id, int index, void *config)
{
    FIND_REAL(ncclCommInitRankConfig, comm, size, id, index, config);
    begin_setup(hash_of(&id), size);
    return created(FORWARD(comm, size, id, index, config), real, comm, hash_of(&id));
}

EXPORT int ncclCommInitRankScalable(void **comm, int size, int index, int id_count,
                                    struct unique_id *ids, void *config);
int ncclCommInitRankScalable(void **comm, int size, int index, int id_count, struct unique_id *ids,
                             void *config)
{
    FIND_REAL(ncclCommInitRankScalable, comm, size, index, id_count, ids, config);
    uint64_t hash = hash_of(id_count > 0 ? ids : NULL);
    begin_setup(hash, size);
    return created(FORWARD(comm, size, index, id_count, ids, config), real, comm, hash);
}

EXPORT int ncclCommInitAll(void **comms, int size, const int *devices);
int ncclCommInitAll(void **comms, int size, const int *devices)
{
    FIND_REAL(ncclCommInitAll, comms, size, devices);
    nccl_join(0, 0); /* before the plugin takes this process for one of `size` ranks */
    hook_newer_calls(real);
    return FORWARD(comms, size, devices);
}

/* 0 if unknown. */
static int size_of(const void *real, void *comm)
{
    struct loaded_object library = object_at(real);
    int (*get_size)(void *, int *) = object_symbol(&library, "ncclCommCount"), size = 0;
    return comm && get_size && get_size(comm, &size) == NCCL_OK ? size : 0;
}

EXPORT int ncclCommSplit(void *parent, int color, int key, void **comm, void *config);
int ncclCommSplit(void *parent, int color, int key, void **comm, void *config)
{
    FIND_REAL(ncclCommSplit, parent, color, key, comm, config);
    uint64_t hash = nccl_handle_split(real, parent, color);
    /* All of the parent's members meet here, whatever their colors. */
    begin_setup(nccl_handle_split(real, parent, -1), size_of(real, parent));
    int result = FORWARD(parent, color, key, comm, config);
    return created(result, real, color < 0 ? NULL : comm, hash);
}

static int ncclCommShrink(void *parent, int *ranks, int count, void **comm, void *config, int flags)
{
    FIND_REAL(ncclCommShrink, parent, ranks, count, comm, config, flags);
    uint64_t left_out = 1; /* a sum, as members may list them in any order */
    for (int i = 0; ranks && i < count; i++)
        left_out += hash_bytes(HASH_SEED, &ranks[i], sizeof *ranks);
    uint64_t hash = nccl_handle_shrink(real, parent, left_out);
    nccl_plugin_expect_shrink(left_out);
    int result = FORWARD(parent, ranks, count, comm, config, flags);
    if (result != NCCL_OK && result != NCCL_IN_PROGRESS)
        nccl_plugin_expect_shrink(0);
    return created(result, real, comm, hash);
}

/* Old and new members pass nothing in common, so the merger has to match them by time. */
static int ncclCommGrow(void *parent, int size, const struct unique_id *id, int index, void **comm,
                        void *config)
{
    FIND_REAL(ncclCommGrow, parent, size, id, index, comm, config);
    return created(FORWARD(parent, size, id, index, comm, config), real, comm, 0);
}

/* These are not exported, as a program may choose by whether its NCCL has them. */
#define HIDDEN(name)                                                                               \
    {                                                                                              \
#name, name                                                                                \
    }
static void hook_newer_calls(const void *real)
{
    static const struct hidden_hook hooks[] = {HIDDEN(ncclAlltoAll),
                                               HIDDEN(ncclGather),
                                               HIDDEN(ncclScatter),
                                               HIDDEN(ncclCommShrink),
                                               HIDDEN(ncclCommGrow),
                                               HIDDEN(ncclAllReduceConfig),
                                               HIDDEN(ncclReduceScatterConfig),
                                               HIDDEN(ncclAllGatherConfig),
                                               HIDDEN(ncclReduceConfig),
                                               HIDDEN(ncclBroadcastConfig),
                                               HIDDEN(ncclAlltoAllConfig),
                                               HIDDEN(ncclGatherConfig),
                                               HIDDEN(ncclScatterConfig)};
    static _Atomic bool done;
    if (atomic_exchange(&done, true))
        return;
    struct loaded_object library = object_at(real);
    rebind(hooks, sizeof hooks / sizeof *hooks, "nccl", &library);
}

#define DESTRUCTOR(name)                                                                           \
    EXPORT int name(void *comm);                                                                   \
    int name(void *comm)                                                                           \
    {                                                                                              \
        FIND_REAL(name, comm);                                                                     \
        nccl_handle_destroyed(comm);                                                               \
        int result = FORWARD(comm);                                                                \
        cupti_flush_now();                                                                         \
        return result;                                                                             \
    }
DESTRUCTOR(ncclCommDestroy)
DESTRUCTOR(ncclCommAbort)
