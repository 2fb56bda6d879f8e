/* A simulated GPU on which real NCCL and real PyTorch run. docs/rig.md describes it.
 *
 * Times are CLOCK_MONOTONIC's. Work is timed by arithmetic and its thread sleeps to keep pace, so a
 * busy host delays launches but does not stretch kernels. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

#define GPU_COUNT 8
#define FIRST_PCI_BUS 0x10
#define GPU_MODEL "Simulated GPU"

/* For a call that needs to do nothing here. Callers' arguments are simply not read. */
#define RETURNS(name, result)                                                                      \
    int name##_answer(void) __asm__(#name);                                                        \
    int name##_answer(void)                                                                        \
    {                                                                                              \
        return result;                                                                             \
    }
#define SUCCEEDS(name) RETURNS(name, 0)

/* The same call under another name, or with further arguments that do not matter here. */
#define ALIAS(name, target)                                                                        \
    extern __typeof__(target) name##_alias __asm__(#name) __attribute__((alias(#target)));

/* Variables that start with RIG_ choose how it behaves. */
static inline long setting(const char *name, long otherwise)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : otherwise;
}

static inline void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rig: %s\n", what);
        abort();
    }
}

static inline void sleep_until(int64_t time)
{
    const struct timespec until = {time / SECOND, time % SECOND};
    while (monotonic_ns() < time)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static inline int device_at_pci_address(const char *address)
{
    return (int)strtol(strchr(address, ':') + 1, NULL, 16) - FIRST_PCI_BUS;
}

/* Its compute kernels take twice as long, and NVML shows it hot and clocked down. */
static inline bool device_is_hot(int device)
{
    return device == setting("RIG_HOT_GPU", -1);
}

enum work_kind {
    WORK_KERNEL,
    WORK_COPY,
    WORK_MEMSET,
    WORK_HOST_CALL,
    WORK_RECORD_EVENT,
    WORK_WAIT_FOR_EVENT
};

/* One entry in a stream or a graph. */
struct work {
    enum work_kind kind;
    const char *name;
    unsigned grid[3], block[3];
    int64_t duration;
    /* For a kernel that waits for other ranks. Returns when its duration begins. */
    int64_t (*wait)(const void *context, int64_t start);
    void (*function)(void *context); /* runs once the duration is over */
    void *context;
    void *to;
    const void *from;
    size_t bytes;
    int direction; /* enum cudaMemcpyKind */
    struct event *event;
    uint64_t generation; /* of the event */
    uint32_t device, stream, correlation, graph;
    int64_t submitted;
    void *trace; /* the tracer's own */
    struct work *next;
};

/* A CUDA call, by CUPTI's number for it. */
struct api_call {
    bool is_runtime;
    uint32_t id, correlation;
    int64_t start;
};

/* What the simulated CUPTI hears. */
struct tracer {
    void (*submitted)(struct work *work);
    void (*started)(struct work *work, int64_t start);
    void (*ended)(struct work *work, int64_t start, int64_t end);
    void (*called)(const struct api_call *call, int64_t end);
};

void rig_set_tracer(const struct tracer *tracer);
