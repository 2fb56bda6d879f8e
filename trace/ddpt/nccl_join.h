/* Gives NCCL's operations their times: those of the kernel that ran them, or else those of their
 * channels. NCCL itself reports only when they were enqueued. docs/gpu.md has the method. */
#pragma once

#include "trace/format/rank_format_gpu.h"
#include "trace/summary.h"

/* CUPTI and we read the clock separately. */
#define LAUNCH_SLACK (20 * MICROSECOND)

struct device_time {
    int64_t start, end; /* each valid once `progress` has come that far */
    enum call_progress progress;
    bool end_is_bound;
    /* Only its rank's normal exit says that it finished. It may have been aborted. */
    bool is_presumed;
};

struct nccl_op {
    int64_t fields[NCCL_OP_FIELDS], enqueued;
    /* The results. */
    struct device_time time;
    int64_t correlation; /* of its kernel, or UNKNOWN */
    int64_t issued;      /* when the host asked for it, which is before NCCL reports it */
    int64_t earliest;    /* that its kernel can have started */
    bool by_channels, failed;
    bool is_capture;   /* it is NCCL's first report of a graph's node */
    bool was_flushed;  /* its kernel was unfinished at a forced flush */
    bool was_refused;  /* its channels have the times of other kernels */
    bool is_due;       /* to be made a call now */
    bool was_told;     /* in an earlier piece; it stays for its plan's sake */
    bool is_unsampled; /* as was known at an earlier cut */
    unsigned fused;    /* how many operations share the kernel */
    /* On the GPU's clock, where `host_lag` leads to the host's. */
    struct interval channels;
    int64_t host_lag, lag_time;
    int open_channels;
};

typedef VEC(struct nccl_op) nccl_op_list;

struct nccl_plan {
    int64_t id, earliest, latest, thread;
    unsigned flags, op_count;
    int64_t group, correlation; /* the group is UNKNOWN if there are several */
    int64_t first_report, issued;
    bool in_graph;
    bool stays; /* after a cut */
    struct device_time time;
};

/* Any kernel that communicates. */
struct nccl_kernel {
    int64_t launched, thread; /* the thread is 0 if no operation can be tied to it by its launch */
    int64_t correlation, graph;
    uint64_t stream;
    struct device_time time;
    const struct comm_kernel *row;
    struct text name;             /* borrowed */
    bool is_explained;            /* by an operation */
    bool is_due;                  /* to be accounted for now */
    const struct nccl_plan *plan; /* that explains it, if one does */
    size_t arrival;               /* its index before they are sorted */
};

struct unfinished_kernel {
    int64_t time, correlation;
    size_t index;
    bool has_started;
};

/* No kernel finished from `start` until CUPTI was flushed by force. */
struct gpu_stall {
    int64_t start, flushed, resumed;
    const struct unfinished_kernel *first;
    int64_t last_launch; /* of a communication kernel that lost its times to the flush */
};

struct replayed_graph {
    int64_t id;
    size_t kernels; /* of a whole replay */
};

/* What the operations and kernels that have left still tell of later ones. */
struct nccl_past {
    size_t op_count, kernel_count;     /* of all so far */
    int64_t went_on_after;             /* when the last that finished was enqueued; or 0 */
    int64_t last_finished;             /* the correlation of a kernel; or 0 */
    VEC(struct replayed_graph) graphs; /* by id */
    nccl_op_list timers;               /* the last with channel times, of each group */
    struct names shifted;              /* the groups whose channel times cannot be used */
    int64_vec first_shifted;           /* by those: from which operation on */
};

struct nccl_join {    /* all zeroes is empty */
    nccl_op_list ops; /* by id */
    VEC(struct nccl_plan) plans;
    VEC(struct nccl_kernel) kernels;
    nccl_op_list inferred; /* from kernels */
    nccl_op_list stuck;    /* those of the replay that the GPU is stuck in, finished or not */
    VEC(struct unfinished_kernel) unfinished;
    VEC(struct gpu_stall) stalls;
    bool has_unfinished_replay; /* also if `stuck` could not be listed */
    bool has_channels;
    /* When the last was launched that a kernel, or a channel, shows the GPU to have run; or 0. */
    int64_t progress, channel_progress;
    struct nccl_past past;
};

/* Takes a RECORD_NCCL_OP, _PLAN or _CHANNEL, or a RECORD_FORCED_FLUSH. */
void nccl_join_take(struct nccl_join *join, const struct record *record);

/* Takes the record of any kernel. `name` must last. */
void nccl_join_take_kernel(struct nccl_join *join, const struct record *record,
                           const struct comm_kernel *row, struct text name);

/* The bytes that its lists take. */
size_t nccl_join_size(const struct nccl_join *join);

/* A copy with the operations' results filled in, and which kernels are explained. All of it is
 * due. The caller frees it. */
struct nccl_join nccl_join_resolve(const struct nccl_join *join, struct rank_summary *summary);

/* Of a resolved join: the operation's plan, or NULL. */
struct nccl_plan *nccl_join_plan_of(const struct nccl_join *join, const struct nccl_op *op);

void nccl_join_free(struct nccl_join *join);
