/* One rank's work and calls over a run of periods, as tasks in the order that it asked for them. */
#pragma once

#include "analysis/replay/graph.h"
#include "analysis/steps/step_set.h"

/* Rounding, and kernels that overlap their successor's start. */
#define TASK_SLACK (5 * MICROSECOND)

struct rank_task {
    int64_t start, end;
    int64_t issued; /* UNKNOWN if the trace does not show it */
    int64_t order;  /* rises with the order of asking */
    uint32_t segment;
    node_id issue_node, end_node;
    bool is_copy;
    /* Calls only. NCCL can run several in one kernel, so each has a run of the program's. */
    uint32_t first_call, call_count;
    bool is_queued;   /* it started as another call ended */
    int64_t wait_end; /* when the last of its partners arrived */
};
typedef VEC(struct rank_task) rank_task_vec;
typedef VEC(struct rank_task *) rank_task_list;

/* Time that is the rank's own, which a repair may shorten. */
enum pool {
    POOL_WORK,
    POOL_COPIES,
    POOL_DEVICE_GAPS,
    POOL_HOST,
    POOL_COUNT
};

struct expense {
    uint32_t segment, index;
    enum pool pool;
    bool of_node; /* the index is a node's, not an edge's */
};

struct program {
    int rank_index;
    const struct rank_summary *summary;
    size_t first_step, step_count;
    struct interval span;
    node_id origin;     /* of both host and device: the start of the span; set by wire_calls */
    bool has_host_line; /* launches are known, so the host is followed apart from the device */
    /* Set by wire_host. */
    bool never_rests;  /* its host, as far as the trace shows, though its device waits for others */
    bool is_throttled; /* and it keeps an even distance ahead, as only the device can make it do */
    rank_task_vec work, calls; /* by start */
    rank_task_list calls_by_end;
    rank_task_list waits; /* the calls that had to wait, by the end of that; set by wire_calls */
    VEC(const struct call *) parts;
    /* A segment runs up to a call, or to the end of a period. */
    index_vec first_segments; /* by period, and one more */
    int64_vec signatures;     /* by period: equal where the calls and their order are */
    VEC(struct expense) expenses;
};

void program_make(struct program *program, const struct step_set *set, int rank_index,
                  size_t first_step, size_t step_count);
/* Frees what is not needed once the program is in the graph. */
void program_drop_tasks(struct program *program);
void program_free(struct program *program);

static inline void program_spend(struct program *program, const struct rank_task *task,
                                 enum pool pool, uint32_t index, bool of_node)
{
    VEC_PUSH(program->expenses, (struct expense){task->segment, index, pool, of_node});
}

/* The last that had ended by `time` among those asked for by `order`. Each may be NULL. */
const struct rank_task *program_work_before(const struct program *program, int64_t time,
                                            int64_t order);
const struct rank_task *program_call_before(const struct program *program, int64_t time,
                                            int64_t order, const struct rank_task *except);
