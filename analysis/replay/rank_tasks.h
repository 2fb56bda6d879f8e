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
enum cost_kind {
    COST_WORK,
    COST_COPIES,
    COST_DEVICE_GAPS,
    COST_HOST,
    COST_KIND_COUNT
};

struct cost {
    uint32_t segment, index;
    enum cost_kind kind;
    bool of_node; /* the index is a node's, not an edge's */
};

struct rank_tasks {
    int rank_index;
    const struct rank_summary *summary;
    size_t first_step, step_count;
    struct interval span;
    node_id origin;    /* of both host and device: the start of the span; set by wire_calls */
    bool has_launches; /* launches are known, so the host is followed apart from the device */
    /* Set by wire_host. */
    bool host_is_always_busy; /* its host, as far as the trace shows, though its device waits for
                                 others */
    bool host_is_throttled;   /* and it keeps an even distance ahead, as only the device can make it
                                 do */
    rank_task_vec work, calls; /* by start */
    rank_task_list calls_by_end;
    rank_task_list waits; /* the calls that had to wait, by the end of that; set by wire_calls */
    VEC(const struct call *) records;
    /* A segment runs up to a call, or to the end of a period. */
    index_vec first_segments; /* by period, and one more */
    int64_vec signatures;     /* by period: equal where the calls and their order are */
    VEC(struct cost) costs;
};

void rank_tasks_make(struct rank_tasks *tasks, const struct step_set *set, int rank_index,
                     size_t first_step, size_t step_count);
/* Frees what is not needed once the program is in the graph. */
void rank_tasks_trim(struct rank_tasks *tasks);
void rank_tasks_free(struct rank_tasks *tasks);

static inline void rank_tasks_add_cost(struct rank_tasks *tasks, const struct rank_task *task,
                                       enum cost_kind kind, uint32_t index, bool of_node)
{
    VEC_PUSH(tasks->costs, (struct cost){task->segment, index, kind, of_node});
}

/* The last that had ended by `time` among those asked for by `order`. Each may be NULL. */
const struct rank_task *rank_tasks_work_before(const struct rank_tasks *tasks, int64_t time,
                                               int64_t order);
const struct rank_task *rank_tasks_call_before(const struct rank_tasks *tasks, int64_t time,
                                               int64_t order, const struct rank_task *except);
