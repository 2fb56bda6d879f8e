/* What the stand-ins for NVIDIA's libraries share. They restate what is documented of the real
 * ones, so they test ddptrace against that account and not against hardware. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "base/numbers.h"

/* Variables that start with STANDIN_ choose how they behave. */
static inline long setting(const char *name, long otherwise)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : otherwise;
}

static inline int64_t wall_ns(void)
{
    return clock_now_ns(CLOCK_REALTIME);
}

enum work_kind {
    WORK_KERNEL,
    WORK_COPY,
    WORK_MEMSET,
    WORK_HOST_CALL
};

struct work {
    enum work_kind kind;
    const char *name;
    int grid[3], block[3];
    int64_t bytes, duration;
    /* Runs on the stream's thread. Returns the end, which may be a little ahead. */
    int64_t (*run)(void *context, int64_t start);
    void *context;
    uint32_t device, stream, correlation, graph;
    void *trace; /* the tracer's own */
    struct work *next;
};

enum api_call {
    CALL_LAUNCH,
    CALL_LAUNCH_EX,
    CALL_RUNTIME_LAUNCH_EX,
    CALL_GRAPH_LAUNCH,
    CALL_SYNCHRONIZE,
    CALL_TRIVIAL
};

struct tracer {
    void (*enqueued)(struct work *work);
    void (*started)(struct work *work, int64_t start);
    void (*ended)(struct work *work, int64_t start, int64_t end);
    void (*called)(enum api_call call, uint32_t correlation, int64_t start, int64_t end);
};

/* The stand-in driver has these beside CUDA's own functions. */
void standin_trace(const struct tracer *tracer);
void standin_submit(void *handle, struct work work, enum api_call call);
bool standin_is_capturing(void *stream);
