/* Turns a rank file's kernels, copies, CUDA calls and GPU samples into trace events. */
#pragma once

#include "base/names.h"
#include "trace/ddpt/nccl_join.h"
#include "trace/ddpt/rank_events.h"

struct kernel_name {
    char *given;
    char *shown; /* demangled, as the contents of a JSON string; made when first needed */
    const struct comm_kernel *row;
    uint32_t memo; /* as in struct trace_event */
};

struct known_gpu {
    struct gpu gpu;
    int64_t kernels;
};

struct gpu_events { /* set the first two; the rest starts as zeroes */
    struct rank_events *events;
    struct nccl_join *nccl; /* which borrows the names */
    struct names name_ids;
    VEC(struct kernel_name) names; /* by index in `name_ids` */
    struct names shape_ids;
    VEC(struct record) shapes; /* by index in `shape_ids` */
    VEC(struct known_gpu) gpus;
    /* Of the CUDA calls, which light detail leaves out. */
    int64_t first_correlation, last_correlation;
    uint32_t call_memos[CUDA_FUNCTION_COUNT]; /* as in struct trace_event */
    size_t unfinished;
    int64_t paused;                 /* when CUPTI was turned off; 0 while it is on */
    struct record first_unfinished; /* of the last forced flush */
    bool was_stalled;               /* at that flush */
};

/* False if the record is of no kind that it deals with, or makes no sense. */
bool gpu_events_take(struct gpu_events *gpu, const struct record *record);

/* Adds the pause that CUPTI is in to the summary's `unsampled`. */
void gpu_events_add_pause(const struct gpu_events *gpu);

/* Moves the samples of the rank's GPU to the summary, and forgets those of others. */
void gpu_events_give_samples(struct gpu_events *gpu);
size_t gpu_events_sample_count(const struct gpu_events *gpu);

/* Completes the summary. More records may follow. */
void gpu_events_finish(struct gpu_events *gpu, string_vec *warnings);
void gpu_events_free(struct gpu_events *gpu);
