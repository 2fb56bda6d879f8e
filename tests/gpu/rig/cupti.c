/* libcupti. It fills buffers with the real header's structs, and the real library, REAL_CUPTI,
 * steps through them. As is documented, each thread has its own buffer, a kernel's record is made
 * at its launch, and only force delivers a buffer with an unfinished one. */
#include <dlfcn.h>
#include <driver_types.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "collector/channel.h"
#include "tests/gpu/cupti_structs.h"
#include "tests/gpu/rig/rig.h"

struct buffer {
    uint8_t *bytes; /* NULL once delivered */
    size_t size, used;
    int unfinished;
    struct buffer *next;
};

struct reservation {
    struct buffer *buffer;
    uint64_t *times; /* the start, then the end */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *undelivered;
static _Thread_local struct buffer *own;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static _Atomic bool kinds[256], driver_calls[1024], runtime_calls[1024], system_ids, subscribed;
static _Atomic size_t dropped, traced_kernels;

/* CUPTI's clock: the wall clock, or one that a tool has registered. */
static struct {
    CUpti_TimestampCallbackFunc read;
    int64_t first_time;
    uint64_t first_reading;
} tool_clock;

static uint64_t stamp(int64_t time)
{
    static int64_t epoch;
    if (!epoch)
        epoch = wall_clock_epoch();
    if (!tool_clock.read)
        return time + epoch;
    int64_t now = monotonic_ns();
    uint64_t reading = tool_clock.read();
    double rate =
        (double)(reading - tool_clock.first_reading) / (double)(now - tool_clock.first_time);
    return reading - (int64_t)(rate * (double)(now - time));
}

/* With the lock held. */
static void *append(const void *record, size_t size)
{
    if (!own || !own->bytes || own->used + size > own->size) {
        size_t most_records;
        own = calloc(1, sizeof *own);
        request(&own->bytes, &own->size, &most_records);
        require(own->bytes, "a null buffer, which crashes CUPTI before 12.9");
        own->next = undelivered;
        undelivered = own;
    }
    own->used += size;
    return memcpy(own->bytes + own->used - size, record, size);
}

static void reserve(struct work *work, const void *record, size_t size, size_t times_offset)
{
    struct reservation *reservation = malloc(sizeof *reservation);
    traced_kernels += work->kind == WORK_KERNEL;
    pthread_mutex_lock(&lock);
    char *stored = append(record, size);
    *reservation = (struct reservation){own, (uint64_t *)(stored + times_offset)};
    own->unfinished++;
    pthread_mutex_unlock(&lock);
    work->trace = reservation;
}

/* Whether the variable singles out this kernel: each so many of NCCL's, or if negative, of others.
 */
static bool is_struck(const char *variable, const struct work *work, _Atomic long *seen)
{
    long every = setting(variable, 0);
    return every && work->kind == WORK_KERNEL && (every > 0) == !!strstr(work->name, "nccl") &&
           ++*seen % labs(every) == 0;
}

#define RESERVE(type, activity_kind, ...)                                                          \
    do {                                                                                           \
        if (kinds[activity_kind])                                                                  \
            reserve(work,                                                                          \
                    &(type){.kind = (activity_kind),                                               \
                            .deviceId = work->device,                                              \
                            .streamId = work->stream,                                              \
                            .correlationId = work->correlation,                                    \
                            .graphId = work->graph,                                                \
                            __VA_ARGS__},                                                          \
                    sizeof(type), offsetof(type, start));                                          \
    } while (0)

static void submitted(struct work *work)
{
    static _Atomic long seen;
    if (is_struck("RIG_DROP_EVERY", work, &seen))
        dropped++;
    else if (work->kind == WORK_KERNEL)
        RESERVE(real_kernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = work->name,
                .gridX = work->grid[0], .gridY = work->grid[1], .gridZ = work->grid[2],
                .blockX = work->block[0], .blockY = work->block[1], .blockZ = work->block[2]);
    else if (work->kind == WORK_MEMSET)
        RESERVE(real_memset, CUPTI_ACTIVITY_KIND_MEMSET, .bytes = work->bytes, .value = 7);
    else if (setting("RIG_PEER_COPIES", 0))
        RESERVE(real_peer_memcpy, CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = work->bytes,
                .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
    else
        RESERVE(real_memcpy, CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = work->bytes,
                .copyKind = work->direction == cudaMemcpyDeviceToHost
                                ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                            : work->direction == cudaMemcpyDeviceToDevice
                                ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                                : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
}

/* Whether a real record has its start before it has its end is not documented. */
static void started(struct work *work, int64_t start)
{
    struct reservation *reservation = work->trace;
    pthread_mutex_lock(&lock);
    if (reservation->buffer->bytes && setting("RIG_STAMPS_START", 0))
        reservation->times[0] = stamp(start);
    pthread_mutex_unlock(&lock);
}

static void ended(struct work *work, int64_t start, int64_t end)
{
    static _Atomic long seen;
    struct reservation *reservation = work->trace;
    pthread_mutex_lock(&lock);
    if (reservation->buffer->bytes && !is_struck("RIG_ZERO_EVERY", work, &seen)) {
        reservation->times[0] = stamp(start);
        reservation->times[1] = stamp(end);
    }
    reservation->buffer->unfinished--;
    pthread_mutex_unlock(&lock);
    free(reservation);
}

static void called(const struct api_call *call, int64_t end)
{
    CUpti_ActivityAPI record = {
        .kind = call->is_runtime ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER,
        .cbid = call->id,
        .processId = (uint32_t)getpid(),
        .threadId = system_ids ? (uint32_t)gettid() : (uint32_t)pthread_self(),
        .correlationId = call->correlation};
    if (!kinds[record.kind] && !(call->is_runtime ? runtime_calls : driver_calls)[record.cbid])
        return;
    pthread_mutex_lock(&lock);
    record.start = stamp(call->start);
    record.end = stamp(end);
    append(&record, sizeof record);
    pthread_mutex_unlock(&lock);
}

static void *real_function(const char *name)
{
    void *library = dlopen(REAL_CUPTI, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        abort();
    }
    return dlsym(library, name);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static __typeof__(cuptiActivityGetNextRecord) *real_next_record;

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
    return real_next_record(buffer, used, record);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = (uint32_t)setting("RIG_CUPTI_VERSION", CUPTI_API_VERSION);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *user)
{
    if (setting("RIG_OTHER_TOOL", 0) || atomic_exchange(&subscribed, true))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *subscriber = (CUpti_SubscriberHandle)&subscribed;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    subscribed = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_completion)
{
    static const struct tracer tracer = {submitted, started, ended, called};
    real_next_record = real_function("cuptiActivityGetNextRecord");
    pthread_mutex_lock(&lock);
    request = on_request;
    complete = on_completion;
    pthread_mutex_unlock(&lock);
    rig_set_tracer(&tracer);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    /* It would run kernels one at a time, which can deadlock NCCL. */
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
        abort();
    kinds[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    kinds[kind] = false;
    return CUPTI_SUCCESS;
}

#if CUPTI_API_VERSION >= 24
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable)
{
    driver_calls[id] = enable;
    return id < CUPTI_DRIVER_TRACE_CBID_SIZE ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable)
{
    runtime_calls[id] = enable;
    return id < CUPTI_RUNTIME_TRACE_CBID_SIZE ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    /* As if an earlier client had given it out. It is not malloc's, and holds no records. */
    static uint8_t foreign[64] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    if (setting("RIG_FOREIGN_BUFFERS", 0))
        complete(NULL, 0, foreign, sizeof foreign, sizeof foreign);
    for (;;) {
        pthread_mutex_lock(&lock);
        struct buffer **link = &undelivered;
        while (*link && (*link)->unfinished && !(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED))
            link = &(*link)->next;
        CUpti_BuffersCallbackCompleteFunc deliver = complete;
        struct buffer ready = *link ? **link : (struct buffer){0};
        if (*link) {
            (*link)->bytes = NULL;
            *link = ready.next;
        }
        pthread_mutex_unlock(&lock);
        if (!ready.bytes)
            return CUPTI_SUCCESS;
        deliver(NULL, 0, ready.bytes, ready.size, ready.used);
    }
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    *count = atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc read)
{
    pthread_mutex_lock(&lock);
    tool_clock.first_time = monotonic_ns();
    tool_clock.first_reading = read();
    tool_clock.read = read;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    *text = "not supported by the simulated CUPTI";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    __typeof__(cuptiGetCallbackName) *real = real_function("cuptiGetCallbackName");
    return real(domain, id, name);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)

/* What Kineto calls besides. */
SUCCEEDS(cuptiActivityEnableCudaEventDeviceTimestamps)
SUCCEEDS(cuptiActivityPushExternalCorrelationId)
SUCCEEDS(cuptiActivityPopExternalCorrelationId)
SUCCEEDS(cuptiActivitySetAttribute)
SUCCEEDS(cuptiEnableCallback)
SUCCEEDS(cuptiEnableDomain)
SUCCEEDS(cuptiFinalize)

/* For tests of when CUPTI is on, which a rank file cannot show. */
__attribute__((destructor)) static void tell_traced_kernels(void)
{
    if (traced_kernels && setting("RIG_COUNT_TRACED", 0))
        printf("CUPTI traced %zu kernels\n", (size_t)traced_kernels);
}
