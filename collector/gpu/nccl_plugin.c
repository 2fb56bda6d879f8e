/* Contexts and handles are numbers, never pointers. NCCL names parents that were stopped long ago,
 * and with PXN passes values that another process made. */
#include "collector/gpu/nccl_plugin.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/gpu/cupti.h"
#include "collector/gpu/nccl_abi.h"
#include "collector/gpu/nccl_emit.h"
#include "collector/gpu/nccl_names.h"
#include "collector/inject/definitions.h"
#include "collector/inject/hook.h"

#define SLOT_BITS (PLAN_SPARE_BITS - NCCL_PLAN_INDEX_BITS)
#define MAX_COMMUNICATORS (1 << SLOT_BITS)
/* Of the plans that one call makes for one communicator, this one is for its broadcasts. */
#define LAST_PLAN ((1 << NCCL_PLAN_INDEX_BITS) - 1)

enum handle_kind {
    HANDLE_IGNORED = 1,
    HANDLE_CONTEXT,   /* a slot */
    HANDLE_API_CALL,  /* a struct api_call */
    HANDLE_OPERATION, /* its id */
    HANDLE_CHANNEL,   /* its operation's id */
    HANDLE_GROUP_API, /* the number of the outermost call */
    HANDLE_LAUNCH,
};
#define KIND_BITS 3
#define TAG_BITS 19 /* the kind, and a number that tells this process from others */

/* Counts the plans of one call. */
struct plan_count {
    _Atomic int64_t call, count;
};

struct context {
    struct nccl_communicator communicator;
    _Atomic uint64_t next_number[NCCL_FUNCTION_COUNT];
    struct plan_count launched, reported;
    _Atomic bool described;
};

static struct context contexts[MAX_COMMUNICATORS];
static _Atomic bool in_use[MAX_COMMUNICATORS];
static _Atomic unsigned process_tag, inits;
static _Atomic bool times_channels, misses_broadcasts, misses_captures, defers_to_hooks;
static _Atomic uint64_t next_shrink;

/* NCCL reports a plan's operations on the thread that launched its kernel, right after the launch;
 * or from CUDA's callback thread, before or after. From version 5 the launch and the operations
 * both lead to the call that they came from, and so to the same id. */
static THREAD_LOCAL struct {
    int64_t id, time;        /* of the plan being reported; the id is 0 until its first operation */
    int64_t earliest_launch; /* of the next plan */
    int64_t launching;
    int64_t broadcasts, first_broadcast; /* the plan for those of the open call, or 0; and when */
} plan;

/* What an operation learns from its call. It has to fit into a handle, so outside graphs the last
 * two are cut short, and completed from their counters. */
struct api_call {
    enum nccl_type type;
    bool in_graph;
    int64_t call, sequence;
};
#define TYPE_BITS 4
#define SHORT_BITS 20
#define SHORT_MASK ((1 << SHORT_BITS) - 1)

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
    return slot >= 0 && slot < MAX_COMMUNICATORS ? &contexts[slot] : NULL;
}

static void *pack_call(struct api_call api)
{
    int64_t call = api.call >> PLAN_SPARE_BITS;
    int64_t numbers =
        api.in_graph ? call : (call & SHORT_MASK) << SHORT_BITS | (api.sequence & SHORT_MASK);
    return handle_for(HANDLE_API_CALL, (numbers << 1 | api.in_graph) << TYPE_BITS | api.type);
}

/* The latest number up to `last` that ends in those bits. */
static int64_t complete(int64_t low_bits, int64_t last)
{
    return last - ((last - low_bits) & SHORT_MASK);
}

/* The call is 0 if the handle is of none. */
static struct api_call unpack_call(const struct context *context, const void *handle)
{
    int64_t value = value_in(handle, HANDLE_API_CALL), numbers = value >> (TYPE_BITS + 1);
    if (value < 0)
        return (struct api_call){0};
    struct api_call api = {value % (1 << TYPE_BITS), .in_graph = value >> TYPE_BITS & 1};
    int64_t last_call = nccl_last_plan() >> PLAN_SPARE_BITS;
    api.call = (api.in_graph ? numbers : complete(numbers >> SHORT_BITS, last_call))
               << PLAN_SPARE_BITS;
    api.sequence = complete(numbers, context->communicator.next_sequence);
    return api;
}

static int64_t plan_id(const struct context *context, int64_t call, int64_t index)
{
    return call | (context - contexts) * (LAST_PLAN + 1) | index;
}

static int64_t next_plan_id(const struct context *context, struct plan_count *plans, int64_t call)
{
    bool goes_on = atomic_load_explicit(&plans->call, memory_order_relaxed) == call;
    int64_t index = goes_on ? atomic_load_explicit(&plans->count, memory_order_relaxed) : 0;
    atomic_store_explicit(&plans->call, call, memory_order_relaxed);
    atomic_store_explicit(&plans->count, index + 1, memory_order_relaxed);
    return plan_id(context, call, min64(index, LAST_PLAN - 1));
}

/* Those shrinks of one parent that leave the same ranks out are made in the same order by all. */
static uint64_t make_distinct(uint64_t hash, int own_index)
{
    uint64_t left_out = atomic_exchange(&next_shrink, 0);
    hash = left_out ? hash_number(hash, left_out) : hash;
    int64_t earlier = emit_next_ordinal(hash_number(hash, own_index));
    return earlier > 0 ? hash_number(hash, earlier) : hash;
}

/* 0 if it is linked statically. */
static int nccl_release(void)
{
    struct loaded_object library = object_named("libnccl.so");
    int (*get_version)(int *) = object_symbol(&library, "ncclGetVersion");
    int release = 0;
    return get_version && get_version(&release) == 0 ? release : 0;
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
    for (unsigned first = inits++, i = 0; i < MAX_COMMUNICATORS; i++)
        if (!atomic_exchange(&in_use[(first + i) % MAX_COMMUNICATORS], true))
            return (int)((first + i) % MAX_COMMUNICATORS);
    definitions_warn("more than %d NCCL communicators exist at once; the rest are not recorded.",
                     MAX_COMMUNICATORS);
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
    int release = nccl_release();
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    bool has_allgatherv = !release || release >= FIRST_NCCL_WITH_ALLGATHERV;
    misses_broadcasts = has_allgatherv && !times_channels;
    /* With channel timing the launcher turns that path of NCCL's off, unless the user has chosen.
     */
    const char *allgatherv = getenv("NCCL_ALLGATHERV_ENABLE");
    if (has_allgatherv && times_channels && allgatherv && allgatherv[0] != '0')
        definitions_warn("with channel timing NCCL may not report broadcasts, unless "
                         "NCCL_ALLGATHERV_ENABLE is 0.");
    misses_captures = version < 5 && !times_channels;
    /* The reports would come from the callback thread, with nothing that leads to their launch. */
    defers_to_hooks = version < 5 && release && !times_channels && blocking && blocking[0] == '1';
    __atomic_store_n(mask, defers_to_hooks ? 0 : wanted, __ATOMIC_RELAXED);

    nccl_join(own_index, size);
    int slot = defers_to_hooks ? -1 : claim_slot();
    *handle = slot < 0 ? handle_for(HANDLE_IGNORED, 0) : handle_for(HANDLE_CONTEXT, slot);
    if (slot < 0)
        return 0;
    contexts[slot] = (struct context){0};
    if (version >= 4)
        describe(&contexts[slot], version, make_distinct(hash, own_index), size, own_index);
    return 0;
}

static void begin_plan(struct context *context, struct api_call api)
{
    if (api.call) {
        /* A graph's plan is reported anew in each replay. */
        plan.id = api.in_graph ? plan_id(context, api.call, 0)
                               : next_plan_id(context, &context->reported, api.call);
        return;
    }
    plan.id = nccl_new_plan();
    nccl_emit_plan(plan.id, plan.earliest_launch, plan.time, 0);
    plan.earliest_launch = plan.time;
}

static void *emit_for(struct context *context, struct nccl_operation *operation,
                      struct api_call api)
{
    plan.time = plan.time ? plan.time : monotonic_ns();
    if (!plan.id)
        begin_plan(context, api);
    operation->plan = plan.id;
    operation->time = plan.time;
    operation->flags |= api.in_graph ? NCCL_OP_IN_GRAPH : 0;
    bool is_emitted = api.call && misses_broadcasts && operation->function == NCCL_BROADCAST;
    int64_t id = is_emitted ? 0 : nccl_emit_operation(&context->communicator, operation);
    return handle_for(id ? HANDLE_OPERATION : HANDLE_IGNORED, id);
}

static void *start_collective(struct context *context, const struct coll_v4 *coll, void *parent)
{
    struct nccl_operation operation = {.function = function_named(coll->function),
                                       .type = type_named(coll->type),
                                       .count = coll->count,
                                       .number = (int64_t)coll->number,
                                       .algorithm = INDEX_OF(coll->algorithm, NCCL_ALGORITHM_NAMES),
                                       .protocol = INDEX_OF(coll->protocol, NCCL_PROTOCOL_NAMES)};
    operation.peer = operation.function >= NCCL_BROADCAST ? coll->root : -1;
    struct api_call api = unpack_call(context, parent);
    int64_t given_size = nccl_type_size(api.type);
    /* NCCL turns what it only moves into bytes. */
    if (operation.type == NCCL_INT8 && given_size && operation.count % given_size == 0) {
        operation.type = api.type;
        operation.count /= given_size;
    }
    /* Without channel timing, only ranks with network traffic hear of a graph's replay. */
    if (api.call && !times_channels) {
        operation.sequence = api.in_graph ? -1 : api.sequence;
    } else {
        operation.sequence = nccl_next_sequence(&context->communicator);
        _Atomic uint64_t *next = &context->next_number[operation.function];
        if (coll->number + 1 == atomic_load_explicit(next, memory_order_relaxed))
            operation.flags |= NCCL_OP_REPEATS;
        atomic_store_explicit(next, coll->number + 1, memory_order_relaxed);
    }
    return emit_for(context, &operation, api);
}

static void *start_transfer(struct context *context, const struct p2p_v4 *p2p, void *parent)
{
    return emit_for(context,
                    &(struct nccl_operation){.function = function_named(p2p->function) == NCCL_RECV
                                                             ? NCCL_RECV
                                                             : NCCL_SEND,
                                             .type = type_named(p2p->type),
                                             .count = p2p->count,
                                             .peer = p2p->peer,
                                             .sequence = -1,
                                             .number = -1},
                    unpack_call(context, parent));
}

/* Version 3 tells of the communicator only with each operation. */
static void *start_operation_v3(struct context *context, const struct event_descriptor *event)
{
    if (!context->described)
        describe(context, 3, event->v3.hash, 0, event->rank);
    return event->type_v3 == EVENT_P2P ? start_transfer(context, &event->v3.p2p, NULL)
                                       : start_collective(context, &event->v3.coll, NULL);
}

static int64_t call_in(const void *group_api)
{
    return max64(value_in(group_api, HANDLE_GROUP_API), 0) << PLAN_SPARE_BITS;
}

static void emit_broadcast(struct context *context, const struct event_descriptor *event,
                           struct api_call api)
{
    int64_t now = monotonic_ns();
    if (!plan.broadcasts) {
        plan.broadcasts = plan_id(context, api.call, LAST_PLAN);
        plan.first_broadcast = now;
    }
    nccl_emit_operation(&context->communicator,
                        &(struct nccl_operation){.time = now,
                                                 .plan = plan.broadcasts,
                                                 .sequence = api.sequence,
                                                 .function = NCCL_BROADCAST,
                                                 .type = api.type,
                                                 .count = event->coll_api.count,
                                                 .peer = event->coll_api.root,
                                                 .number = -1,
                                                 .flags = api.in_graph ? NCCL_OP_IN_GRAPH : 0});
}

/* Collectives are counted here, in the program's order, which reports from two threads lose. */
static void *start_collective_call(struct context *context, const struct event_descriptor *event)
{
    struct api_call api = {type_named(event->coll_api.type), event->coll_api.in_graph,
                           call_in(event->parent), -1};
    if (!api.call)
        return handle_for(HANDLE_IGNORED, 0);
    if (!api.in_graph && !times_channels)
        api.sequence = nccl_next_sequence(&context->communicator);
    if (misses_broadcasts && function_named(event->coll_api.function) == NCCL_BROADCAST)
        emit_broadcast(context, event, api);
    return pack_call(api);
}

static void *start_launch(struct context *context, int64_t call)
{
    plan.earliest_launch = monotonic_ns();
    if (!call)
        return handle_for(HANDLE_IGNORED, 0);
    plan.launching = next_plan_id(context, &context->launched, call);
    return handle_for(HANDLE_LAUNCH, 0);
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
    case EVENT_GROUP_API:
        return handle_for(HANDLE_GROUP_API, nccl_new_plan() >> PLAN_SPARE_BITS);
    case EVENT_KERNEL_LAUNCH:
        return start_launch(context, call_in(event->parent));
    case EVENT_GROUP:
        plan.id = 0;
        plan.time = monotonic_ns();
        break;
    case EVENT_COLL:
    case EVENT_P2P:
        if (version == 3)
            return start_operation_v3(context, event);
        return type == EVENT_P2P ? start_transfer(context, &event->p2p, event->parent)
                                 : start_collective(context, &event->coll, event->parent);
    case EVENT_COLL_API:
        return start_collective_call(context, event);
    case EVENT_P2P_API:
        if (call_in(event->parent))
            return pack_call((struct api_call){.in_graph = event->p2p_api.in_graph,
                                               .call = call_in(event->parent)});
        break;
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
    if (value_in(handle, HANDLE_LAUNCH) == 0) {
        nccl_emit_plan(plan.launching, plan.earliest_launch, monotonic_ns(), NCCL_PLAN_OF_CALL);
    } else if (plan.broadcasts && call_in(handle)) {
        nccl_emit_plan(plan.broadcasts, plan.first_broadcast, monotonic_ns(),
                       NCCL_PLAN_WHOLE_CALL | NCCL_PLAN_UNREPORTED | NCCL_PLAN_OF_CALL);
        plan.broadcasts = 0;
    }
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
    cupti_flush_now();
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

bool nccl_plugin_misses_captures(void)
{
    return misses_captures;
}

bool nccl_plugin_defers_to_hooks(void)
{
    return defers_to_hooks || getenv(HOOKS_ONLY_VARIABLE);
}

void nccl_plugin_expect_shrink(uint64_t left_out)
{
    next_shrink = left_out;
}
