/* CUDA graphs. One is replayed in the order of its capture, on the stream that launches it. */
#include <cuda.h>

#include "tests/gpu/rig/streams.h"

struct user_object {
    void (*release)(void *context);
    void *context;
    struct user_object *next;
};

/* Serves as its own executable. */
struct graph {
    uint32_t id;
    _Atomic bool is_open;
    int references;
    struct work *first, **end;
    size_t node_count;
    struct user_object *owned;
};

bool graph_is_open(const struct graph *graph)
{
    return graph && graph->is_open;
}

void graph_add(struct graph *graph, struct work work)
{
    struct work *node = *graph->end = malloc(sizeof *node);
    *node = work;
    node->next = NULL;
    graph->end = &node->next;
    graph->node_count++;
}

int cudaStreamBeginCapture(void *stream)
{
    struct graph *graph = stream_of(stream)->capture = calloc(1, sizeof *graph);
    graph->id = streams_new_id();
    graph->references = 1;
    graph->end = &graph->first;
    graph->is_open = true;
    return 0;
}

int cudaStreamEndCapture(void *stream, struct graph **graph)
{
    *graph = stream_of(stream)->capture;
    (*graph)->is_open = false;
    return 0;
}

int cudaGraphInstantiate(struct graph **executable, struct graph *graph)
{
    graph->references++;
    *executable = graph;
    return 0;
}

/* ncclCommDestroy waits for the user objects to be released. */
int cudaGraphDestroy(struct graph *graph)
{
    if (--graph->references > 0)
        return 0;
    for (struct user_object *object = graph->owned; object; object = object->next)
        object->release(object->context);
    return 0;
}

static int replay(const struct graph *graph, void *stream, struct api_call call)
{
    for (const struct work *node = graph->first; node; node = node->next) {
        struct work work = *node;
        work.correlation = call.correlation;
        work.graph = graph->id;
        stream_submit(stream_of(stream), work);
    }
    return api_call_end(&call);
}

int cudaGraphLaunch(struct graph *graph, void *stream)
{
    return replay(graph, stream, RUNTIME_CALL(cudaGraphLaunch_v10000));
}

int cudaStreamIsCapturing(void *stream, int *status)
{
    *status = graph_is_open(stream_of(stream)->capture);
    return 0;
}

int cudaStreamGetCaptureInfo_v2(void *stream, int *status, unsigned long long *id,
                                struct graph **graph, void **dependencies, size_t *count)
{
    cudaStreamIsCapturing(stream, status);
    struct graph *capture = *status ? stream_of(stream)->capture : NULL;
    if (id)
        *id = capture ? capture->id : 0;
    if (graph)
        *graph = capture;
    if (dependencies)
        *dependencies = NULL;
    if (count)
        *count = 0;
    return 0;
}

/* As CUDA 13 has it. */
int cudaStreamGetCaptureInfo(void *stream, int *status, unsigned long long *id,
                             struct graph **graph, void **dependencies, void **edges, size_t *count)
{
    if (edges)
        *edges = NULL;
    return cudaStreamGetCaptureInfo_v2(stream, status, id, graph, dependencies, count);
}

int cudaGraphGetNodes(struct graph *graph, void *nodes, size_t *count)
{
    *count = nodes ? 0 : graph->node_count;
    return 0;
}

int cudaGraphAddEventRecordNode(void **node, struct graph *graph, void *dependencies, size_t count,
                                struct event *event)
{
    (void)dependencies, (void)count;
    *node = graph->end;
    graph_add(graph, (struct work){WORK_RECORD_EVENT, .event = event});
    return 0;
}

int cudaUserObjectCreate(struct user_object **object, void *context, void (*release)(void *))
{
    *object = malloc(sizeof **object);
    **object = (struct user_object){release, context, NULL};
    return 0;
}

int cudaGraphRetainUserObject(struct graph *graph, struct user_object *object)
{
    object->next = graph->owned;
    graph->owned = object;
    return 0;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    return replay((struct graph *)hGraphExec, hStream, DRIVER_CALL(cuGraphLaunch));
}

ALIAS(cudaGraphInstantiateWithFlags, cudaGraphInstantiate)
ALIAS(cudaGraphExecDestroy, cudaGraphDestroy)
ALIAS(cuStreamBeginCapture_v2, cudaStreamBeginCapture)
ALIAS(cuStreamEndCapture, cudaStreamEndCapture)
ALIAS(cuStreamIsCapturing, cudaStreamIsCapturing)
ALIAS(cuGraphInstantiateWithFlags, cudaGraphInstantiate)
ALIAS(cuGraphDestroy, cudaGraphDestroy)
ALIAS(cuGraphExecDestroy, cudaGraphDestroy)

SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cudaStreamUpdateCaptureDependencies)
SUCCEEDS(cudaStreamUpdateCaptureDependencies_v2)
SUCCEEDS(cudaGraphAddDependencies)
SUCCEEDS(cudaGraphAddDependencies_v2)
