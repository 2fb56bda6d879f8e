/* gloo's collectives, and the places where PyTorch blocks on them. These are C++ functions inside
 * libtorch_cpu.so that it calls through its own symbol table. gloo throws on a timeout, or when a
 * peer is gone. */
#include "collector/inject/hook.h"
#include "collector/torch/gloo_groups.h"
#include "collector/torch/unwind.h"

/* Byte offsets into an operation's options object, on 64-bit Linux, unchanged in gloo from 2021
 * to 2026. The object starts with a pointer to the context. 0 means that there is no such field. */
struct layout {
    enum collective_op op;
    size_t tag, timeout;
    size_t elements, element_size; /* the size is either their product ... */
    size_t buffer;                 /* ... or that of the buffer that this points to */
    size_t root;
    bool parts_may_be_empty;
};

#define BUFFER_SIZE_OFFSET 16
#define LONGEST_TIMEOUT_MS (INT64_C(1) << 40)
#define LARGEST_ELEMENT 32

static int64_t load64(const void *options, size_t offset)
{
    int64_t value;
    memcpy(&value, (const char *)options + offset, sizeof value);
    return value;
}

static uint32_t load32(const void *options, size_t offset)
{
    uint32_t value;
    memcpy(&value, (const char *)options + offset, sizeof value);
    return value;
}

static int64_t buffer_size(const void *options, size_t offset)
{
    int64_t size;
    const char *buffer;
    memcpy(&buffer, (const char *)options + offset, sizeof buffer);
    return buffer && read_safely(&size, buffer + BUFFER_SIZE_OFFSET, sizeof size) ? size : -1;
}

static bool looks_right(const void *options, const struct layout *layout)
{
    int64_t timeout = load64(options, layout->timeout);
    int64_t element_size = layout->elements ? load64(options, layout->element_size) : 0;
    uint64_t elements = layout->elements ? load64(options, layout->elements) : 0;
    return timeout > 0 && timeout < LONGEST_TIMEOUT_MS && element_size >= 0 &&
           element_size <= LARGEST_ELEMENT && elements < INT64_MAX / LARGEST_ELEMENT;
}

/* Worker threads overlap, so only the tag has the order. One PyTorch operation can make several
 * calls under one tag, but then in a row on one thread. */
static int64_t sequence_of(const void *context, uint32_t tag)
{
    static THREAD_LOCAL const void *last_context;
    static THREAD_LOCAL int64_t last_sequence;
    bool repeated = context == last_context && (uint32_t)last_sequence == tag;
    last_context = context;
    last_sequence = repeated ? last_sequence + (INT64_C(1) << 32) : tag;
    return last_sequence;
}

static int64_t enter(const void *options, const struct layout *layout)
{
    static _Atomic bool warned;
    const void *context = *(const void *const *)options;
    struct gloo_group group = gloo_group_of(context);
    struct call_details call = {.op = layout->op, .sequence = -1, .bytes = -1, .root = -1};
    if (looks_right(options, layout)) {
        call.sequence = sequence_of(context, load32(options, layout->tag));
        call.root = layout->root ? (int32_t)load32(options, layout->root) : -1;
        if (layout->elements)
            call.bytes = load64(options, layout->elements) * load64(options, layout->element_size);
        else if (layout->buffer)
            call.bytes = buffer_size(options, layout->buffer);
        if (layout->op == OP_ALLGATHER && call.bytes > 0) /* only the output is always given */
            call.bytes = group.size > 0 ? call.bytes / group.size : -1;
    } else if (!atomic_exchange(&warned, true)) {
        emit_note("this version of gloo is laid out differently, so collectives have no size and "
                  "are matched by time.");
    }
    if (op_synchronises(layout->op) && !layout->parts_may_be_empty && call.bytes != 0)
        call.flags = CALL_SYNCHRONISES;
    return emit_enter(group.handle, &call);
}

static void emit_failure(int64_t call)
{
    emit_exit(call, true);
}

#define COLLECTIVE(name, mangled, ...)                                                             \
    EXPORT void name(void *options) __asm__(mangled);                                              \
    void name(void *options)                                                                       \
    {                                                                                              \
        static struct hook hook = {.symbol = (mangled)};                                           \
        static const struct layout layout = {__VA_ARGS__};                                         \
        void *run = hook_target(&hook, __builtin_return_address(0));                               \
        int64_t call = enter(options, &layout);                                                    \
        call_noticing_throws(run, options, 0, emit_failure, call);                                 \
        emit_exit(call, false);                                                                    \
    }

COLLECTIVE(gloo_allreduce, "_ZN4gloo9allreduceERKNS_16AllreduceOptionsE", OP_ALLREDUCE, .tag = 128,
           .timeout = 16, .elements = 80, .element_size = 88)
COLLECTIVE(gloo_broadcast, "_ZN4gloo9broadcastERNS_16BroadcastOptionsE", OP_BROADCAST, .tag = 52,
           .timeout = 56, .elements = 32, .element_size = 40, .root = 48)
COLLECTIVE(gloo_reduce, "_ZN4gloo6reduceERNS_13ReduceOptionsE", OP_REDUCE, .tag = 88,
           .timeout = 104, .elements = 32, .element_size = 40, .root = 48)
COLLECTIVE(gloo_allgather, "_ZN4gloo9allgatherERNS_16AllgatherOptionsE", OP_ALLGATHER, .tag = 40,
           .timeout = 48, .buffer = 24)
COLLECTIVE(gloo_allgatherv, "_ZN4gloo10allgathervERNS_17AllgathervOptionsE", OP_ALLGATHER,
           .tag = 64, .timeout = 72, .parts_may_be_empty = true)
COLLECTIVE(gloo_barrier, "_ZN4gloo7barrierERNS_14BarrierOptionsE", OP_BARRIER, .tag = 24,
           .timeout = 32)
COLLECTIVE(gloo_gather, "_ZN4gloo6gatherERNS_13GatherOptionsE", OP_GATHER, .tag = 44, .timeout = 48,
           .buffer = 16, .root = 40)
COLLECTIVE(gloo_scatter, "_ZN4gloo7scatterERNS_14ScatterOptionsE", OP_SCATTER, .tag = 60,
           .timeout = 64, .buffer = 40, .root = 56)
COLLECTIVE(gloo_alltoall, "_ZN4gloo8alltoallERNS_15AlltoallOptionsE", OP_ALLTOALL, .tag = 40,
           .timeout = 48, .buffer = 16)
COLLECTIVE(gloo_alltoallv, "_ZN4gloo9alltoallvERNS_16AlltoallvOptionsE", OP_ALLTOALL, .tag = 136,
           .timeout = 144, .buffer = 16, .parts_may_be_empty = true)

static void emit_blocked(int64_t start)
{
    emit_span(SPAN_BLOCKED, start, monotonic_ns(), 0);
}

static uintptr_t block_in(void *function, void *object, int64_t argument)
{
    int64_t start = emit_span_start(SPAN_BLOCKED);
    uintptr_t result = call_noticing_throws(function, object, argument, emit_blocked, start);
    emit_blocked(start);
    return result;
}

/* DDP waits here for its buckets, after the last gradient is computed. */
#define FINALIZE_BACKWARD "_ZN4c10d7Reducer17finalize_backwardEv"
EXPORT void finalize_backward(void *reducer) __asm__(FINALIZE_BACKWARD);
void finalize_backward(void *reducer)
{
    static struct hook hook = {.symbol = FINALIZE_BACKWARD};
    block_in(hook_target(&hook, __builtin_return_address(0)), reducer, 0);
}

/* Every other caller waits here. */
#define WORK_WAIT "_ZN4c10d4Work4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
EXPORT bool wait_for_work(void *work, int64_t timeout_ms) __asm__(WORK_WAIT);
bool wait_for_work(void *work, int64_t timeout_ms)
{
    static struct hook hook = {.symbol = WORK_WAIT};
    /* Only the lowest byte of the register holds a bool. */
    return (uint8_t)block_in(hook_target(&hook, __builtin_return_address(0)), work, timeout_ms);
}
