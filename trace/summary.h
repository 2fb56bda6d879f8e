/* What the first pass keeps of a rank. Matching, clocks and analysis see nothing else. */
#pragma once

#include "trace/activity.h"
#include "trace/final_state.h"
#include "trace/format/rank_format_comm.h"
#include "trace/history.h"
#include "trace/host_readings.h"
#include "trace/integrity.h"
#include "trace/origin.h"
#include "trace/overlaps.h"
#include "trace/series.h"
#include "trace/stacks.h"

struct trace_source {
    char *path;
    int reader;          /* its row in trace/load/readers.c */
    bool is_known_sound; /* the first pass found no wrong checksum */
    int64_t time_base;   /* add to an event's start to get the rank's clock */
    int64_t size;
    size_t locality;          /* under mpirun, who can read it; see scheduler.h */
    struct time_bounds times; /* of a profiler trace */
    struct overlaps overlaps;
    int64_t process; /* which part of a file that holds several ranks; its reader's own number */
    /* Only for readers that have `identify` or `keep_recent`. */
    string_vec earlier_parts; /* of the same recording, oldest first */
    bool skips_parts;         /* there are older ones, which are not wanted */
    int64_t since;            /* what ends before this is not wanted */

    size_t stored; /* its number in the job's series_store, from 1; or 0 */
};

typedef VEC(struct trace_source) source_vec;

void trace_source_free(struct trace_source *source);

/* A communicator as one rank knows it. */
struct group {
    char *name;                /* for people */
    int_vec members;           /* sorted; may be empty if they are all ranks, or unknown */
    int size;                  /* 0 when unknown */
    bool named;                /* every member calls it by this name */
    bool on_device;            /* its calls are timed as kernels, whose ends are far more exact */
    bool is_from_kernel_names; /* it stands for a library's kernels, and may be several
                                  communicators */
    /* Recorded runs only. */
    int own_index;                  /* in an NCCL communicator */
    bool miscounted;                /* the members may number its calls differently */
    int64_t last_order, last_entry; /* as in struct open_call; UNKNOWN before the first call */
    /* Flight Recorder dumps only, until they are combined. */
    int64_t last_enqueued; /* PyTorch's own count, or UNKNOWN */
    bool has_messages;     /* so that count may be of sends and receives */
};

static inline void group_note_entry(struct group *group, int64_t order, int64_t time)
{
    group->last_order = max64(group->last_order, order);
    group->last_entry = max64(group->last_entry, time);
}

/* One rank's part in a collective, or one side of a send/recv pair. */
struct call {
    int64_t start, end;            /* the end is UNKNOWN if the rank never left */
    int64_t issued;                /* when the host asked for it */
    int64_t bytes, sequence, step; /* each may be UNKNOWN */
    unsigned group;
    union {
        int root; /* in recorded runs: an index in the group, or -1 */
        int peer; /* of a send or receive: a rank, or -1 */
    };
    enum collective_op op;
    unsigned flags; /* enum call_flag */
    /* With CALL_NAMES_PEER: its tag, by which `sequence` counts. It was posted when it was
     * `issued`, and `start` is when a thread began to wait for it. */
    int64_t tag;
};

typedef VEC(struct call) call_vec;

/* By start. */
void calls_sort(call_vec *calls);

struct step {
    int64_t number, start, end;
};

struct probe {
    int64_t time, offset, error; /* as in RECORD_PROBE */
    int64_t hub;                 /* the id of the launcher whose clock it measured against */
};

struct gpu_sample {
    int64_t time, sm_mhz, celsius, throttle; /* each but the time may be UNKNOWN */
};

struct gpu {
    int64_t device;                   /* CUDA's ordinal in the process */
    char *pci_address, *uuid, *model; /* NULL when no GPU is known */
    VEC(struct gpu_sample) samples;
};

void gpu_free(struct gpu *gpu);

/* What one command wants of the first pass, and another does not. */
struct summary_needs {
    bool skips_causes;   /* no sizes, and no totals of host events */
    bool is_literal;     /* for a timeline: no times are corrected, and no calls inferred */
    bool finds_overlaps; /* which saves a JSON timeline one more pass */
    struct comm_patterns comm_kernels;
    const struct piece_sink *pieces; /* see series_send; set by the process that reads */
};

/* All times are nanoseconds on the rank's own clock. trace/load/layouts.c lists every field. */
struct rank_summary {
    int rank, world_size;    /* -1 and 0 when the file does not say */
    char *host;              /* NULL when unknown */
    char *affinity, *ending; /* recorded runs only: "0-3", "exit status 0" */
    source_vec sources;
    size_t event_count;
    struct interval window;
    enum integrity integrity;
    unsigned provides;    /* enum capability of trace/reader.h, as in its job */
    struct origin origin; /* profiler traces only */

    VEC(struct group) groups;
    call_vec calls, p2p;    /* by start */
    VEC(struct step) steps; /* by start */
    VEC(struct probe) probes;
    interval_set compute;
    struct activity activity;
    struct stacks stacks;
    interval_set unexplained; /* communication kernels that cannot be matched */
    interval_set untraced;    /* between two windows */

    /* Recorded runs only. */
    interval_set unsampled;            /* what the host launched in these has no times */
    int64_t unsampled_silence;         /* the longest gap between NCCL calls in those */
    int64_t kernel_count, kernel_time; /* of those that compute */
    bool sums_communication;           /* its totals include kernels that communicate */
    struct gpu gpu;
    host_reading_vec host_readings;
    struct final_state final;
    struct history history;

    byte_vec uncombined; /* what only its reader's `combine` can interpret */

    struct summary_needs needs; /* set before reading */

    /* Only while the file is read: summary_finish consumes these. */
    interval_set host_compute, host_stalls, phases;
    struct activity_builder *builder;
    size_t zero_time_count;
};

typedef VEC(struct rank_summary) summary_vec;

/* Adds an empty summary with a copy of a source that has not been read yet. The result is valid
 * until the next is added. */
struct rank_summary *summary_begin(summary_vec *ranks, const struct trace_source *source,
                                   const struct summary_needs *needs);
void summary_init(struct rank_summary *summary);
void summary_add_event(struct rank_summary *summary, const struct trace_event *event);

/* Returns the index of an equal group, or else of this one. Takes over its name and members. */
size_t summary_add_group(struct rank_summary *summary, struct group group);

/* For LACKS_COMPUTE: takes the time between the first call and the last that is in none. */
void summary_infer_compute(struct rank_summary *summary);

/* Call once, after the last event. */
void summary_finish(struct rank_summary *summary, int64_t time_base, string_vec *warnings);

/* Passes each known time of its events through `move`, which must keep their order. */
void summary_move_times(struct rank_summary *summary,
                        int64_t (*move)(const void *context, int64_t time), const void *context);

/* Moves a later window of the same rank into `summary`, and frees `later`. Returns what
 * pieces of that need to follow. */
struct series_ids summary_append(struct rank_summary *summary, struct rank_summary *later);

/* With no launch in the trace, a kernel's start stands in for its issue. */
static inline bool summary_knows_issue(const struct rank_summary *summary, const struct call *call)
{
    return call->issued < call->start || !summary->groups.items[call->group].on_device;
}

/* When the other members could first see the call. */
static inline int64_t call_posted(const struct call *call)
{
    return call->flags & CALL_NAMES_PEER ? call->issued : call->start;
}

static inline const char *summary_path(const struct rank_summary *summary)
{
    return summary->sources.items[0].path;
}

void summary_free(struct rank_summary *summary);
void summaries_free(summary_vec *ranks);

const char *op_name(enum collective_op op);

/* Whether PyTorch must be given tensors of the same size on every member. */
static inline bool op_has_one_size(enum collective_op op)
{
    return op == OP_ALLREDUCE || op == OP_ALLGATHER || op == OP_REDUCE_SCATTER ||
           op == OP_BROADCAST || op == OP_REDUCE;
}

/* From "all_reduce", "_allgather_base", "ncclDevKernel_AllReduce_Sum" and the like. */
enum collective_op op_from_name(struct text name);

static inline const char *call_name(const struct call *call)
{
    return call->flags & CALL_SENDS      ? "send"
           : call->flags & CALL_RECEIVES ? "recv"
                                         : op_name(call->op);
}
