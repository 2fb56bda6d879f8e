/* libcuda: a thread for each stream, on which kernels sleep. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "tests/gpu/standin/standin.h"

#define DEVICES 8

struct CUgraph_st {
    struct work nodes[16];
    int count;
};

struct CUstream_st {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct work *first, *last;
    uint32_t id;
    CUgraph capture;
};

static const struct tracer *_Atomic tracer;
static _Atomic uint32_t last_correlation, last_stream = 6;
static _Atomic int current_device;

void standin_trace(const struct tracer *new_tracer)
{
    tracer = new_tracer;
}

static void perform(struct work *work)
{
    int64_t start = wall_ns();
    if (work->trace)
        tracer->started(work, start);
    int64_t end = work->run ? work->run(work->context, start) : start + work->duration;
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){end / SECOND, end % SECOND},
                    NULL);
    if (work->trace)
        tracer->ended(work, start, end);
}

static void *run_stream(void *context)
{
    CUstream stream = context;
    pthread_mutex_lock(&stream->lock);
    for (;;) {
        while (!stream->first)
            pthread_cond_wait(&stream->changed, &stream->lock);
        struct work *work = stream->first;
        pthread_mutex_unlock(&stream->lock);
        perform(work);
        pthread_mutex_lock(&stream->lock);
        stream->first = work->next;
        free(work);
        pthread_cond_broadcast(&stream->changed);
    }
    return NULL;
}

static void enqueue(CUstream stream, struct work work, uint32_t correlation)
{
    struct work *queued = malloc(sizeof *queued);
    *queued = work;
    queued->device = current_device;
    queued->stream = stream->id;
    queued->correlation = correlation;
    if (tracer && work.kind != WORK_HOST_CALL)
        tracer->enqueued(queued);
    pthread_mutex_lock(&stream->lock);
    *(stream->first ? &stream->last->next : &stream->first) = queued;
    stream->last = queued;
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
}

static CUresult called(enum api_call call, uint32_t correlation, int64_t start)
{
    if (tracer)
        tracer->called(call, correlation, start, wall_ns());
    return CUDA_SUCCESS;
}

void standin_submit(void *handle, struct work work, enum api_call call)
{
    CUstream stream = handle;
    int64_t start = wall_ns();
    uint32_t correlation = ++last_correlation;
    if (stream->capture)
        stream->capture->nodes[stream->capture->count++] = work;
    else
        enqueue(stream, work, correlation);
    called(call, correlation, start);
}

bool standin_is_capturing(void *stream)
{
    return ((CUstream)stream)->capture != NULL;
}

// The header's names for the parameters would only be noise here.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuInit(unsigned flags)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialise)(void) = tool ? dlsym(tool, "InitializeInjection") : NULL;
    return initialise && initialise() != 1 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return ordinal < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, size, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int size, CUdevice device)
{
    snprintf(address, size, "0000:%02X:00.0", 0x10 + device);
    return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device);
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    for (int i = 0; i < 16; i++)
        uuid->bytes[i] = (char)(0x10 * i + device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    current_device = device;
    *context = NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    return called(CALL_TRIVIAL, ++last_correlation, wall_ns());
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = current_device;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    pthread_t thread;
    *stream = malloc(sizeof **stream);
    **stream = (struct CUstream_st){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                    .id = ++last_stream};
    pthread_create(&thread, NULL, run_stream, *stream);
    return pthread_detach(thread) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    int64_t start = wall_ns();
    pthread_mutex_lock(&stream->lock);
    while (stream->first)
        pthread_cond_wait(&stream->changed, &stream->lock);
    pthread_mutex_unlock(&stream->lock);
    return called(CALL_SYNCHRONIZE, ++last_correlation, start);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    *module = NULL;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    *function = (CUfunction)strdup(name);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *memory, size_t bytes)
{
    *memory = 1 << 20;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    standin_submit(stream, (struct work){WORK_COPY, .bytes = (int64_t)bytes, .duration = 5000},
                   CALL_TRIVIAL);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    standin_submit(stream, (struct work){WORK_MEMSET, .bytes = (int64_t)bytes, .duration = 2000},
                   CALL_TRIVIAL);
    return CUDA_SUCCESS;
}

/* Every kernel takes its length in nanoseconds. */
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                        void **parameters, void **extra)
{
    standin_submit(stream,
                   (struct work){WORK_KERNEL,
                                 (const char *)function,
                                 {(int)x, (int)y, (int)z},
                                 {(int)block_x, (int)block_y, (int)block_z},
                                 .duration = *(int64_t *)parameters[0]},
                   CALL_LAUNCH);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    stream->capture = calloc(1, sizeof *stream->capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = stream->capture;
    stream->capture = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *replay, CUgraph graph, unsigned long long flags)
{
    *replay = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream)
{
    CUgraph graph = (CUgraph)replay;
    int64_t start = wall_ns();
    uint32_t correlation = ++last_correlation;
    for (int i = 0; i < graph->count; i++) {
        graph->nodes[i].graph = 2;
        enqueue(stream, graph->nodes[i], correlation);
    }
    return called(CALL_GRAPH_LAUNCH, correlation, start);
}

CUresult cuGraphExecDestroy(CUgraphExec replay)
{
    free(replay);
    return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
