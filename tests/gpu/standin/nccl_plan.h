/* What the stand-in NCCL's API, its kernels and its profiler calls share. */
#pragma once

#include <nccl.h>
#include <stdatomic.h>

#include "tests/gpu/nccl_events.h"
#include "tests/gpu/standin/standin.h"

#define MOST_RANKS 16
#define MOST_FUSED 8

/* In memory that the ranks share. Members are at most one kernel apart. */
struct member {
    _Atomic int64_t arrivals, time[2];
    _Atomic uint64_t signature[2];
    _Atomic int colors[8]; /* by split, plus 1 */
};

struct ncclComm {
    int rank, size, splits;
    bool blocking;
    uint64_t hash;
    char memory_name[128];
    struct member *members;
    int64_t arrivals;
    _Atomic uint64_t numbers[256]; /* by a hash of the function's name */
    void *profiler_context;
};

/* One kernel. */
struct plan {
    ncclComm_t comm;
    void *stream;
    struct operation operations[MOST_FUSED];
    int count;
    bool in_graph;
    struct channel_watch *_Atomic watch; /* of its latest run, if channels are timed */
};

/* The interface version that STANDIN_NCCL implies, or 0. */
int profiler_version(void);
void profiler_attach(ncclComm_t comm);
void profiler_detach(ncclComm_t comm);

/* The events around API calls. */
void profiler_api_call(ncclComm_t comm, struct operation *operation, bool in_graph);
void profiler_group_ends(void);

/* Launches the kernel amid the documented events. */
void profiler_launch(struct plan *plan, struct work kernel);

/* From the kernel. */
void profiler_kernel_starts(struct plan *plan, int64_t time);
void profiler_kernel_ends(struct plan *plan, int64_t time);
