#include "tests/gpu/rig/streams.h"

#include <cuda.h>
#include <driver_types.h>
#include <signal.h>
#include <string.h>

/* A host that is this far ahead of its GPU blocks in the launch. */
#define LAUNCH_QUEUE 1024
#define LAUNCH_LATENCY (5 * MICROSECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static struct stream default_stream = {.id = 7, .wake = PTHREAD_COND_INITIALIZER};
static struct stream *_Atomic all_streams = &default_stream;
static const struct tracer *_Atomic tracer;
static _Atomic uint32_t last_id = 12, last_correlation;

#define WAIT_UNTIL(condition)                                                                      \
    do {                                                                                           \
        pthread_mutex_lock(&lock);                                                                 \
        while (!(condition))                                                                       \
            pthread_cond_wait(&progress, &lock);                                                   \
        pthread_mutex_unlock(&lock);                                                               \
    } while (0)

void rig_set_tracer(const struct tracer *new_tracer)
{
    tracer = new_tracer;
}

struct api_call api_call_begin(bool is_runtime, uint32_t id)
{
    return (struct api_call){is_runtime, id, ++last_correlation, monotonic_ns()};
}

int api_call_end(const struct api_call *call)
{
    if (tracer)
        tracer->called(call, monotonic_ns());
    return 0;
}

uint32_t streams_new_id(void)
{
    return ++last_id;
}

/* The legacy and the per-thread default stream are the handles 1 and 2. */
struct stream *stream_of(void *handle)
{
    return (uintptr_t)handle <= 2 ? &default_stream : handle;
}

/* Returns when the stream is free again. */
static int64_t run_on_device(struct work *work, int64_t start)
{
    if (work->trace)
        tracer->started(work, start);
    int64_t end = (work->wait ? work->wait(work->context, start) : start) + work->duration;
    sleep_until(end);
    if (work->to)
        memmove(work->to, work->from, work->bytes);
    if (work->function)
        work->function(work->context);
    if (work->trace)
        tracer->ended(work, start, end);
    return end;
}

static int64_t run(struct work *work, int64_t start)
{
    struct event *event = work->event;
    switch (work->kind) {
    case WORK_HOST_CALL:
        work->function(work->context);
        return max64(start, monotonic_ns());
    case WORK_RECORD_EVENT:
        pthread_mutex_lock(&lock);
        event->reached = event->reached > work->generation ? event->reached : work->generation;
        event->time = start;
        pthread_mutex_unlock(&lock);
        return start;
    case WORK_WAIT_FOR_EVENT:
        WAIT_UNTIL(event->reached >= work->generation && (start = max64(start, event->time)));
        return start;
    default:
        return run_on_device(work, max64(start, work->submitted + LAUNCH_LATENCY));
    }
}

static void *serve(void *context)
{
    struct stream *stream = context;
    int64_t free_at = 0;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!stream->first)
            pthread_cond_wait(&stream->wake, &lock);
        struct work *work = stream->first;
        stream->first = work->next;
        pthread_mutex_unlock(&lock);
        free_at = run(work, max64(free_at, work->submitted));
        pthread_mutex_lock(&lock);
        stream->pending--;
        if (stream->pending == 0 || stream->pending == LAUNCH_QUEUE - 1 ||
            work->kind == WORK_RECORD_EVENT)
            pthread_cond_broadcast(&progress);
        free(work);
    }
    return NULL;
}

static void start_thread(struct stream *stream)
{
    sigset_t all, original;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    require(pthread_create(&thread, NULL, serve, stream) == 0, "no thread for a stream");
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    pthread_detach(thread);
    stream->has_thread = true;
}

void stream_submit(struct stream *stream, struct work work)
{
    if (graph_is_open(stream->capture)) {
        graph_add(stream->capture, work);
        return;
    }
    WAIT_UNTIL(stream->pending < LAUNCH_QUEUE);
    struct work *entry = malloc(sizeof *entry);
    *entry = work;
    entry->device = device_current();
    entry->stream = stream->id;
    entry->next = NULL;
    if (tracer && work.kind <= WORK_MEMSET)
        tracer->submitted(entry);
    pthread_mutex_lock(&lock);
    entry->submitted = monotonic_ns();
    if (work.event)
        entry->generation = work.event->recorded += work.kind == WORK_RECORD_EVENT;
    *(stream->first ? &stream->last->next : &stream->first) = entry;
    stream->last = entry;
    stream->pending++;
    if (!stream->has_thread)
        start_thread(stream);
    pthread_cond_signal(&stream->wake);
    pthread_mutex_unlock(&lock);
}

void stream_wait(struct stream *stream)
{
    WAIT_UNTIL(stream->pending == 0);
}

int stream_launch(void *handle, struct work work, struct api_call call)
{
    struct stream *stream = stream_of(handle);
    work.correlation = call.correlation;
    stream_submit(stream, work);
    if (setting("CUDA_LAUNCH_BLOCKING", 0) && !graph_is_open(stream->capture))
        stream_wait(stream);
    return api_call_end(&call);
}

int cudaStreamCreate(struct stream **created)
{
    struct stream *stream = *created = malloc(sizeof *stream);
    pthread_mutex_lock(&lock);
    *stream =
        (struct stream){streams_new_id(), .wake = PTHREAD_COND_INITIALIZER, .next = all_streams};
    all_streams = stream;
    pthread_mutex_unlock(&lock);
    return 0;
}
ALIAS(cudaStreamCreateWithFlags, cudaStreamCreate)
ALIAS(cudaStreamCreateWithPriority, cudaStreamCreate)
ALIAS(cuStreamCreate, cudaStreamCreate)

int cudaStreamGetId(void *stream, unsigned long long *id)
{
    *id = stream_of(stream)->id;
    return 0;
}

int cudaStreamQuery(void *stream)
{
    pthread_mutex_lock(&lock);
    int pending = stream_of(stream)->pending;
    pthread_mutex_unlock(&lock);
    return pending ? cudaErrorNotReady : 0;
}

int cudaStreamSynchronize(void *stream)
{
    struct api_call call = RUNTIME_CALL(cudaStreamSynchronize_v3020);
    stream_wait(stream_of(stream));
    return api_call_end(&call);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    struct api_call call = DRIVER_CALL(cuStreamSynchronize);
    stream_wait(stream_of(hStream));
    return api_call_end(&call);
}

int cudaDeviceSynchronize(void)
{
    struct api_call call = RUNTIME_CALL(cudaDeviceSynchronize_v3020);
    for (struct stream *stream = all_streams; stream; stream = stream->next)
        stream_wait(stream);
    return api_call_end(&call);
}

int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *context)
{
    stream_submit(stream_of(stream),
                  (struct work){WORK_HOST_CALL, .function = function, .context = context});
    return 0;
}

int cudaEventCreate(struct event **created)
{
    *created = calloc(1, sizeof **created);
    return 0;
}
ALIAS(cudaEventCreateWithFlags, cudaEventCreate)

/* In a capture an event only ties streams together, and a graph here is one sequence anyway. */
int cudaEventRecord(struct event *event, void *handle)
{
    struct stream *stream = stream_of(handle);
    event->capture = graph_is_open(stream->capture) ? stream->capture : NULL;
    if (!event->capture)
        stream_submit(stream, (struct work){WORK_RECORD_EVENT, .event = event});
    return 0;
}

int cudaEventRecordWithFlags(struct event *event, void *stream, unsigned flags)
{
    if (flags != cudaEventRecordExternal)
        return cudaEventRecord(event, stream);
    stream_submit(stream_of(stream), (struct work){WORK_RECORD_EVENT, .event = event});
    return 0;
}

int cudaStreamWaitEvent(void *stream, struct event *event, unsigned flags)
{
    if (flags != cudaEventWaitExternal && graph_is_open(event->capture))
        stream_of(stream)->capture = event->capture;
    else
        stream_submit(stream_of(stream), (struct work){WORK_WAIT_FOR_EVENT, .event = event});
    return 0;
}

int cudaEventQuery(struct event *event)
{
    pthread_mutex_lock(&lock);
    bool reached = event->reached >= event->recorded;
    pthread_mutex_unlock(&lock);
    return reached ? 0 : cudaErrorNotReady;
}

int cudaEventSynchronize(struct event *event)
{
    struct api_call call = RUNTIME_CALL(cudaEventSynchronize_v3020);
    WAIT_UNTIL(event->reached >= event->recorded);
    return api_call_end(&call);
}

int cudaEventElapsedTime(float *milliseconds, struct event *start, struct event *end)
{
    *milliseconds = (float)(end->time - start->time) / MILLISECOND;
    return 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -5;
    return 0;
}

/* Work that is still queued may refer to them. */
SUCCEEDS(cudaStreamDestroy)
SUCCEEDS(cudaEventDestroy)
