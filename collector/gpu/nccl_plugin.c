/* Contexts and handles are numbers, never pointers. NCCL names parents that were stopped long ago,
 * and with PXN passes values that another process made. */
#include "collector/gpu/nccl_plugin.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/gpu/cupti.h"
#include "collector/gpu/nccl_abi.h"
#include "collector/gpu/nccl_emit.h"
#include "collector/inject/lasting.h"

#define MOST_COMMUNICATORS 4096

enum handle_kind {
    HANDLE_IGNORED = 1,
    HANDLE_CONTEXT,   /* a slot */
    HANDLE_API_CALL,  /* a type, times two, plus one in a graph */
    HANDLE_OPERATION, /* its id */
    HANDLE_CHANNEL,   /* its operation's id */
};
#define KIND_BITS 3
#define TAG_BITS 19 /* the kind, and a number that tells this process from others */

struct context {
    struct nccl_communicator communicator;
    _Atomic uint64_t next_number[NCCL_FUNCTION_COUNT];
    _Atomic bool described;
};

static struct context contexts[MOST_COMMUNICATORS];
static _Atomic bool in_use[MOST_COMMUNICATORS];
static _Atomic unsigned process_tag, inits;
static _Atomic bool times_channels;

/* NCCL reports a kernel's operations on the thread that launched it, right after the launch. */
static THREAD_LOCAL struct {
    int64_t id, time;
    int64_t earliest_launch; /* of the next plan */
} plan;

static void *handle_for(enum handle_kind kind, int64_t value)
{
    uintptr_t tag = atomic_load_explicit(&process_tag, memory_order_relaxed) | kind;
    return (void *)((uintptr_t)value << TAG_BITS | tag); // NOLINT(performance-no-int-to-ptr)
}

/* -1 unless this process made the handle, as that kind. */
static int64_t value_in(const void *handle, enum handle_kind kind)
{
    int64_t value = (int64_t)((uintptr_t)handle >> TAG_BITS);
    return handle == handle_for(kind, value) ? value : -1;
}

static struct context *context_in(const void *handle)
{
    int64_t slot = value_in(handle, HANDLE_CONTEXT);
    return slot >= 0 && slot < MOST_COMMUNICATORS ? &contexts[slot] : NULL;
}

/* For names this short, a call of strcmp would cost more than the comparison. */
static bool is_same(const char *a, const char *b)
{
    for (; *a && *a == *b; b++)
        a++;
    return *a == *b;
}

/* 0 stands for any other name. The last answer is tried first, as jobs repeat themselves. */
static inline int index_of(const char *name, const char *const *names, size_t count,
                           _Atomic int *last)
{
    int guess = atomic_load_explicit(last, memory_order_relaxed);
    if (!name || is_same(name, names[guess]))
        return name ? guess : 0;
    for (size_t i = 1; i < count; i++) {
        if (is_same(name, names[i])) {
            atomic_store_explicit(last, (int)i, memory_order_relaxed);
            return (int)i;
        }
    }
    return 0;
}
#define INDEX_OF(name, ...)                                                                        \
    ({                                                                                             \
        static const char *const names[] = {__VA_ARGS__};                                          \
        static _Atomic int last;                                                                   \
        index_of(name, names, sizeof names / sizeof *names, &last);                                \
    })

static enum nccl_type type_named(const char *name)
{
    if (name && strncmp(name, "nccl", 4) == 0)
        return INDEX_OF(name + 4, NCCL_TYPES(SECOND_OF_THREE));
    /* NCCL's table of names lacks this one type. */
    return name && strcmp(name, "Unknown") == 0 ? NCCL_UINT8 : NCCL_TYPE_UNKNOWN;
}

static enum nccl_function function_named(const char *name)
{
    return INDEX_OF(name, NCCL_FUNCTIONS(SECOND_OF_THREE));
}

static void describe(struct context *context, int version, uint64_t hash, int size, int own_index)
{
    context->communicator = (struct nccl_communicator){hash, size, own_index, .source = version};
    context->described = true;
    nccl_emit_communicator(&context->communicator);
}

static int claim_slot(void)
{
    /* In turn, so that a late event of a freed communicator is not taken for a new one's. */
    for (unsigned first = inits++, i = 0; i < MOST_COMMUNICATORS; i++)
        if (!atomic_exchange(&in_use[(first + i) % MOST_COMMUNICATORS], true))
            return (int)((first + i) % MOST_COMMUNICATORS);
    lasting_note("more than %d NCCL communicators exist at once; the rest are not recorded.",
                 MOST_COMMUNICATORS);
    return -1;
}

static int init(int version, void **handle, int *mask, uint64_t hash, int size, int own_index)
{
    unsigned unset = 0, random = (unsigned)hash_number(monotonic_ns(), getpid()) | 1;
    atomic_compare_exchange_strong(&process_tag, &unset, (random << KIND_BITS) % (1U << TAG_BITS));
    times_channels = getenv(CHANNEL_TIMING_VARIABLE) != NULL;
    int wanted = EVENT_GROUP | EVENT_COLL | EVENT_P2P | (times_channels ? EVENT_KERNEL_CHANNEL : 0);
    if (version >= 5)
        wanted |= EVENT_GROUP_API | EVENT_COLL_API | EVENT_P2P_API | EVENT_KERNEL_LAUNCH;
    __atomic_store_n(mask, wanted, __ATOMIC_RELAXED);

    nccl_join(own_index, size);
    int slot = claim_slot();
    *handle = slot < 0 ? handle_for(HANDLE_IGNORED, 0) : handle_for(HANDLE_CONTEXT, slot);
    if (slot < 0)
        return 0;
    contexts[slot] = (struct context){0};
    if (version >= 4)
        describe(&contexts[slot], version, hash, size, own_index);
    return 0;
}

static void begin_plan(void)
{
    plan.id = nccl_new_plan();
    plan.time = monotonic_ns();
    nccl_emit_plan(plan.id, plan.earliest_launch, plan.time, 0);
    plan.earliest_launch = plan.time;
}

static void *emit_for(struct context *context, struct nccl_operation *operation)
{
    operation->plan = plan.id;
    operation->time = plan.id ? plan.time : monotonic_ns();
    int64_t id = nccl_emit_operation(&context->communicator, operation);
    return handle_for(id ? HANDLE_OPERATION : HANDLE_IGNORED, id);
}

static void *start_collective(struct context *context, const struct coll_v4 *coll, void *parent)
{
    struct nccl_operation operation = {.function = function_named(coll->function),
                                       .type = type_named(coll->type),
                                       .count = coll->count,
                                       .peer = coll->root,
                                       .number = (int64_t)coll->number,
                                       .algorithm = INDEX_OF(coll->algorithm, NCCL_ALGORITHM_NAMES),
                                       .protocol = INDEX_OF(coll->protocol, NCCL_PROTOCOL_NAMES)};
    int64_t api_call = max64(value_in(parent, HANDLE_API_CALL), 0), given_type = api_call / 2;
    int64_t given_size = nccl_type_size(given_type);
    /* NCCL turns what it only moves into bytes. */
    if (operation.type == NCCL_INT8 && given_size && operation.count % given_size == 0) {
        operation.type = given_type;
        operation.count /= given_size;
    }
    /* Without channel timing, only ranks with network traffic hear of a graph's replay. */
    operation.flags = api_call % 2 ? NCCL_OP_IN_GRAPH : 0;
    operation.counted = !operation.flags || times_channels;
    if (operation.counted) {
        _Atomic uint64_t *next = &context->next_number[operation.function];
        if (coll->number + 1 == atomic_load_explicit(next, memory_order_relaxed))
            operation.flags |= NCCL_OP_REPEATS;
        atomic_store_explicit(next, coll->number + 1, memory_order_relaxed);
    }
    return emit_for(context, &operation);
}

static void *start_transfer(struct context *context, const struct p2p_v4 *p2p)
{
    return emit_for(
        context, &(struct nccl_operation){
                     .function = function_named(p2p->function) == NCCL_RECV ? NCCL_RECV : NCCL_SEND,
                     .type = type_named(p2p->type),
                     .count = p2p->count,
                     .peer = p2p->peer,
                     .number = -1});
}

/* Version 3 tells of the communicator only with each operation. */
static void *start_operation_v3(struct context *context, const struct event_descriptor *event)
{
    if (!context->described)
        describe(context, 3, event->v3.hash, 0, event->rank);
    return event->type_v3 == EVENT_P2P ? start_transfer(context, &event->v3.p2p)
                                       : start_collective(context, &event->v3.coll, NULL);
}

static void *start_channel(int version, const struct event_descriptor *event)
{
    int64_t operation = value_in(event->parent, HANDLE_OPERATION);
    if (operation < 0)
        return NULL;
    nccl_emit_channel(operation, false, version >= 4 ? event->channel.gpu_time : 0);
    return handle_for(HANDLE_CHANNEL, operation);
}

static void *start(int version, struct context *context, const struct event_descriptor *event)
{
    uint64_t type = version >= 5 ? event->type_v5 : event->type_v3;
    switch (type) {
    case EVENT_KERNEL_LAUNCH:
        plan.earliest_launch = monotonic_ns();
        break;
    case EVENT_GROUP:
        begin_plan();
        break;
    case EVENT_COLL:
    case EVENT_P2P:
        if (version == 3)
            return start_operation_v3(context, event);
        return type == EVENT_P2P ? start_transfer(context, &event->p2p)
                                 : start_collective(context, &event->coll, event->parent);
    case EVENT_COLL_API:
        return handle_for(HANDLE_API_CALL,
                          type_named(event->coll_api.type) * 2 + event->coll_api.in_graph);
    case EVENT_KERNEL_CHANNEL:
        return start_channel(version, event);
    }
    /* Never NULL: that would make NCCL leave out the event's children. */
    return handle_for(HANDLE_IGNORED, 0);
}

#define START_EVENT(version)                                                                       \
    static int start_v##version(void *owner, void **handle, const struct event_descriptor *event)  \
    {                                                                                              \
        struct context *context = context_in(owner);                                               \
        *handle = context ? start(version, context, event) : NULL;                                 \
        return 0;                                                                                  \
    }
START_EVENT(3)
START_EVENT(4)
START_EVENT(5)

static void end_channel(const void *handle, uint64_t gpu_time)
{
    int64_t operation = value_in(handle, HANDLE_CHANNEL);
    if (operation >= 0)
        nccl_emit_channel(operation, true, gpu_time);
}

static int stop_v3(void *handle)
{
    end_channel(handle, 0);
    return 0;
}

/* That an operation has stopped means only that it is enqueued. */
static int stop_v4(void *handle)
{
    (void)handle;
    return 0;
}

static int record_state_v3(void *handle, int state, const void *argument)
{
    (void)handle, (void)state, (void)argument;
    return 0;
}

static int record_state_v4(void *handle, int state, const void *argument)
{
    if (state == STATE_KERNEL_CHANNEL_STOP)
        end_channel(handle, argument ? *(const uint64_t *)argument : 0);
    return 0;
}

static int finalize(void *handle)
{
    struct context *context = context_in(handle);
    if (context)
        in_use[context - contexts] = false;
    cupti_hurry();
    return 0;
}

static int init_v3(void **context, int *mask)
{
    return init(3, context, mask, 0, 0, 0);
}

static int init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size,
                   int rank, void *logger)
{
    (void)name, (void)nodes, (void)logger;
    return init(4, context, mask, hash, size, rank);
}

static int init_v5(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size,
                   int rank, void *logger)
{
    (void)name, (void)nodes, (void)logger;
    return init(5, context, mask, hash, size, rank);
}

EXPORT struct nccl_plugin ncclProfiler_v3 = {"ddptrace", {.init_v3 = init_v3}, start_v3,
                                             stop_v3,    record_state_v3,      finalize};
EXPORT struct nccl_plugin ncclProfiler_v4 = {"ddptrace", {.init_v4 = init_v4}, start_v4,
                                             stop_v4,    record_state_v4,      finalize};
EXPORT struct nccl_plugin ncclProfiler_v5 = {"ddptrace", {.init_v5 = init_v5}, start_v5,
                                             stop_v4,    record_state_v4,      finalize};

bool nccl_plugin_is_active(void)
{
    return atomic_load_explicit(&inits, memory_order_relaxed) > 0;
}
