#include "collector/gpu/cupti_records.h"

#include <poll.h>

#include "collector/gpu/devices.h"
#include "collector/inject/definitions.h"
#include "collector/inject/session.h"

#define LONGEST_NAME 16384
/* For each buffer. A recorder that does not keep up must not stall CUPTI. */
#define RING_TIMEOUT_MS 500
/* A time further than this from its buffer's is on another clock, or garbage. */
#define TIME_SLACK (3600 * SECOND)
/* NTP steps by far more. In a sandbox the two clocks may wander apart by a little. */
#define CLOCK_STEP MILLISECOND

struct decoding {
    const struct cupti_batch *batch;
    struct ring *ring;
    int64_t now;
    int timeout_ms;
};

static _Atomic int64_t graph_kernels, last_kernel_end;

#define AS_CASE(name, id, function)                                                                \
    case id:                                                                                       \
        return function;

int cupti_function_of(enum activity_kind kind, uint32_t callback_id)
{
    // NOLINTBEGIN(bugprone-branch-clone)
    switch (kind == ACTIVITY_DRIVER ? callback_id : 0) {
        DRIVER_CALLS(AS_CASE)
        DRIVER_CALLS_FROM_13(AS_CASE)
    }
    switch (kind == ACTIVITY_RUNTIME ? callback_id : 0) {
        RUNTIME_CALLS(AS_CASE)
        RUNTIME_CALLS_FROM_13(AS_CASE)
    }
    // NOLINTEND(bugprone-branch-clone)
    return -1;
}

static void put(struct decoding *decoding, int kind, int64_t time, const int64_t *fields,
                size_t field_count, const char *text)
{
    struct ring *ring = decoding->ring;
    for (; ring_is_half_full(ring) && decoding->timeout_ms > 0; decoding->timeout_ms--)
        poll(NULL, 0, 1);
    if (ring_is_half_full(ring))
        ring->lost[LOSS_BUFFER_FULL]++;
    else
        ring_write(ring, kind, time, fields, field_count, text,
                   text ? strnlen(text, LONGEST_NAME) : 0);
}

/* From the wall clock to the monotonic one; UNKNOWN if it is no time. */
static int64_t time_of(const struct decoding *decoding, uint64_t stamp)
{
    int64_t time = (int64_t)(stamp - (uint64_t)decoding->batch->epoch);
    return stamp && time > decoding->batch->requested - TIME_SLACK &&
                   time < decoding->now + TIME_SLACK
               ? time
               : UNKNOWN;
}

/* Fills in the duration, which is each record's first field, and puts the record. */
static void put_timed(struct decoding *decoding, int kind, uint64_t start, uint64_t end,
                      int64_t *fields, size_t field_count, const char *text)
{
    if (time_of(decoding, start) == UNKNOWN || time_of(decoding, end) == UNKNOWN || end < start) {
        decoding->ring->lost[decoding->batch->forced && kind == RECORD_COPY && end == 0
                                 ? LOSS_CUPTI_UNFINISHED
                                 : LOSS_CUPTI_UNTIMED]++;
        return;
    }
    fields[0] = (int64_t)(end - start);
    put(decoding, kind, time_of(decoding, start), fields, field_count, text);
}

/* The name travels as text. The recorder numbers it. */
static void decode_kernel(struct decoding *decoding, const struct kernel_activity *kernel)
{
    int64_t fields[KERNEL_FIELDS] = {[KERNEL_CORRELATION] = kernel->correlation,
                                     [KERNEL_DEVICE] = kernel->device,
                                     [KERNEL_STREAM] = kernel->stream,
                                     [KERNEL_GRAPH] = kernel->graph};
    for (int axis = 0; axis < 3; axis++) {
        fields[KERNEL_GRID + axis] = kernel->grid[axis];
        fields[KERNEL_BLOCK + axis] = kernel->block[axis];
    }
    devices_saw(kernel->device);
    if (kernel->graph)
        atomic_fetch_add_explicit(&graph_kernels, 1, memory_order_relaxed);
    if (time_of(decoding, kernel->end) > last_kernel_end)
        last_kernel_end = time_of(decoding, kernel->end);
    if (!decoding->batch->forced || kernel->end != 0) {
        put_timed(decoding, RECORD_KERNEL, kernel->start, kernel->end, fields, KERNEL_FIELDS,
                  kernel->name);
        return;
    }
    int64_t start = time_of(decoding, kernel->start);
    fields[KERNEL_DURATION] = start == UNKNOWN ? KERNEL_PENDING : KERNEL_RUNNING;
    put(decoding, RECORD_KERNEL, start == UNKNOWN ? decoding->now : start, fields, KERNEL_FIELDS,
        kernel->name);
}

static void decode_copy(struct decoding *decoding, const struct copy_activity *copy)
{
    int64_t kind = copy->copy_kind < COPY_MEMSET ? copy->copy_kind : 0;
    int64_t fields[COPY_FIELDS] = {[COPY_CORRELATION] = copy->kind == ACTIVITY_PEER_MEMCPY
                                                            ? copy->peer_correlation
                                                            : copy->correlation,
                                   [COPY_KIND] = copy->kind == ACTIVITY_MEMSET ? COPY_MEMSET : kind,
                                   [COPY_DEVICE] = copy->device,
                                   [COPY_STREAM] = copy->stream,
                                   [COPY_BYTES] = (int64_t)copy->bytes};
    put_timed(decoding, RECORD_COPY, copy->start, copy->end, fields, COPY_FIELDS, NULL);
}

static void decode_call(struct decoding *decoding, const struct call_activity *call)
{
    int64_t fields[CUDA_CALL_FIELDS] = {[CUDA_CALL_CORRELATION] = call->correlation,
                                        [CUDA_CALL_FUNCTION] =
                                            cupti_function_of(call->kind, call->callback_id),
                                        [CUDA_CALL_THREAD] = call->thread};
    put_timed(decoding, RECORD_CUDA_CALL, call->start, call->end, fields, CUDA_CALL_FIELDS, NULL);
}

static bool is_on_device(uint32_t kind)
{
    return kind == ACTIVITY_CONCURRENT_KERNEL || kind == ACTIVITY_MEMCPY ||
           kind == ACTIVITY_MEMSET || kind == ACTIVITY_PEER_MEMCPY;
}

/* A process that computes on a GPU is worth recording, though it has told no rank. */
static void join_if_computing(const struct cupti_api *api, const struct cupti_batch *batch)
{
    for (const void *record = NULL;
         !session_ring && api->next_record(batch->bytes, batch->used, &record) == RESULT_OK;) {
        if (*(const uint32_t *)record == ACTIVITY_CONCURRENT_KERNEL) {
            session_join_as_launched();
            return;
        }
    }
}

int64_t cupti_records_decode(const struct cupti_api *api, const struct cupti_batch *batch)
{
    join_if_computing(api, batch);
    struct decoding decoding = {batch, session_ring, monotonic_ns(), RING_TIMEOUT_MS};
    if (!decoding.ring)
        return 0;
    /* Nothing tells on which side of the step a record lies. */
    bool stepped = abs64(wall_clock_epoch() - batch->epoch) > CLOCK_STEP;
    const void *record = NULL;
    int64_t on_device = 0;
    int result;
    while ((result = api->next_record(batch->bytes, batch->used, &record)) == RESULT_OK) {
        const struct call_activity *head = record;
        if (!is_on_device(head->kind) &&
            ((head->kind != ACTIVITY_DRIVER && head->kind != ACTIVITY_RUNTIME) ||
             cupti_function_of(head->kind, head->callback_id) < 0))
            continue;
        on_device += is_on_device(head->kind);
        if (stepped)
            decoding.ring->lost[LOSS_CLOCK_STEPPED]++;
        else if (head->kind == ACTIVITY_CONCURRENT_KERNEL)
            decode_kernel(&decoding, record);
        else if (is_on_device(head->kind))
            decode_copy(&decoding, record);
        else
            decode_call(&decoding, record);
    }
    if (result != RESULT_END_OF_BUFFER)
        definitions_warn("CUPTI could not read all of its own records (error %d); how many kernels "
                         "that cost is not known.",
                         result);
    return on_device;
}

void cupti_records_end_forced(int64_t time)
{
    struct ring *ring = session_ring;
    const int64_t fields[FORCED_FLUSH_FIELDS] = {[FORCED_FLUSH_QUIET] = time - last_kernel_end};
    if (ring)
        ring_write(ring, RECORD_FORCED_FLUSH, time, fields, FORCED_FLUSH_FIELDS, NULL, 0);
}

int64_t cupti_records_graph_kernels(void)
{
    return graph_kernels;
}
