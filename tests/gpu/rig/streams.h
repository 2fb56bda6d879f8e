/* Streams and events. Each stream that is used has a thread, which runs its work in order. */
#pragma once

#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <pthread.h>

#include "tests/gpu/rig/rig.h"

struct graph;

struct stream {
    uint32_t id;
    struct work *first, *last;
    int pending;
    bool has_thread;
    pthread_cond_t wake;
    struct graph *capture; /* NULL unless it is being captured */
    struct stream *next;
};

struct event {
    uint64_t recorded, reached; /* generations */
    int64_t time;
    struct graph *capture; /* in which it was last recorded */
};

struct stream *stream_of(void *handle);
uint32_t streams_new_id(void);

/* Adds to the stream, or to the graph that it is captured into. */
void stream_submit(struct stream *stream, struct work work);
void stream_wait(struct stream *stream);

struct api_call api_call_begin(bool is_runtime, uint32_t id);
int api_call_end(const struct api_call *call);
#define DRIVER_CALL(name) api_call_begin(false, CUPTI_DRIVER_TRACE_CBID_##name)
#define RUNTIME_CALL(name) api_call_begin(true, CUPTI_RUNTIME_TRACE_CBID_##name)

/* Submits the work and ends the call, after waiting if CUDA_LAUNCH_BLOCKING says so. */
int stream_launch(void *handle, struct work work, struct api_call call);

/* In graphs.c. */
bool graph_is_open(const struct graph *graph);
void graph_add(struct graph *graph, struct work work);

/* In devices.c. */
int device_current(void);
