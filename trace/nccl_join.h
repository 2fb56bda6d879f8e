/* Gives NCCL's operations their times: those of the kernel that ran them, or else those of their
 * channels. NCCL itself tells only when they were enqueued. docs/gpu.md has the method. */
#pragma once

#include "base/intervals.h"
#include "base/numbers.h"
#include "trace/final_state.h"
#include "trace/rank_format_gpu.h"

struct device_time {
    int64_t start, end; /* each valid once `progress` has come that far */
    enum call_progress progress;
};

struct nccl_op {
    int64_t fields[NCCL_OP_FIELDS], enqueued;
    /* The results. */
    struct device_time time;
    int64_t correlation; /* of its kernel, or UNKNOWN */
    bool by_channels, failed;
    unsigned fused; /* how many operations share the kernel */
    /* On the GPU's clock, where `host_lag` leads to the host's. */
    struct interval channels;
    int64_t host_lag, lag_time;
    int open_channels;
};

struct nccl_plan {
    int64_t id, earliest, latest, thread;
    unsigned flags, op_count;
    int64_t group, correlation; /* the group is UNKNOWN if there are several */
    struct device_time time;
};

struct nccl_kernel {
    int64_t launched, thread; /* the thread is 0 if no operation can be tied to it by its launch */
    int64_t correlation;
    struct device_time time;
    bool in_graph;
    bool is_explained; /* by an operation */
};

struct nccl_join {           /* all zeroes is empty */
    VEC(struct nccl_op) ops; /* by id */
    VEC(struct nccl_plan) plans;
    VEC(struct nccl_kernel) kernels;
    interval_set stalls; /* each ends with a forced flush */
    bool has_channels;
};

/* Takes a RECORD_NCCL_OP, _PLAN, _CHANNEL or _KERNEL, or a RECORD_FORCED_FLUSH. */
void nccl_join_take(struct nccl_join *join, const struct record *record);

/* Bounds memory by forgetting what lies long before `time`. */
void nccl_join_forget(struct nccl_join *join, int64_t time);

/* Fills in the operations' results, and which kernels are explained. */
void nccl_join_resolve(struct nccl_join *join);
void nccl_join_free(struct nccl_join *join);
