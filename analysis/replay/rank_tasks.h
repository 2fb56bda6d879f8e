/* One rank's kernels and calls over a run of steps, as tasks in the order of their launches. */
#pragma once

#include "analysis/replay/graph.h"
#include "analysis/steps/step_set.h"
#include "base/search.h"

/* Rounding, and kernels that overlap their successor's start. */
#define TASK_SLACK (5 * MICROSECOND)

struct rank_task {
    int64_t start, end;
    int64_t issued; /* UNKNOWN if the trace does not show it */
    int64_t order;  /* rises with the order of launch */
    uint32_t segment;
    node_id issue_node, end_node;
    bool is_copy;
    bool is_queued; /* from here on, for calls only: it started as another call ended */
    uint32_t first_call, call_count; /* in `records`, as NCCL can run several in one kernel */
    int64_t wait_end;                /* when the last of its partners arrived */
};
typedef VEC(struct rank_task) rank_task_vec;
typedef VEC(struct rank_task *) rank_task_list;

/* The kinds of a rank's own time, which an edit may shorten. */
enum cost_kind {
    COST_WORK,
    COST_COPIES,
    COST_DEVICE_GAPS,
    COST_HOST,
    /* Parts of the host's time, or with no launches of the gaps. cost_table_make splits them off.
     */
    COST_INPUT,
    COST_GC,
    COST_KIND_COUNT
};

/* A duration in the graph that is part of the rank's own time. */
struct cost {
    duration_id duration;
    unsigned kind : 3;
    /* Its place in `in_spans`, from 1; or 0 for none. That time is all that the last two kinds are,
     * and what the others leave to them. */
    unsigned spans : 29;
};

struct found_cost {
    struct cost cost;
    uint32_t segment;
};

/* A matched call in the graph. */
struct transfer {
    const struct collective *collective;
    node_id node;     /* whose length is the transfer */
    duration_id wait; /* from the last arrival; NO_DURATION if the call did not wait for it */
};

/* What is taken off a duration in the cases in which its rank is edited. */
struct cut {
    duration_id duration;
    int64_t time;
};

struct rank_tasks {
    int rank_index;
    const struct rank_summary *summary;
    size_t first_step, step_count;
    struct interval span;
    node_id origin;    /* the start of the span, for host and device; set by build_calls */
    bool has_launches; /* so the host is modelled apart from the device */
    /* Set by build_host. */
    bool host_is_always_busy;  /* as far as the trace shows, though its device waits for others */
    bool host_is_throttled;    /* and its queue has a steady depth, so the device paces it */
    rank_task_vec work, calls; /* by start */
    rank_task_list calls_by_end;
    rank_task_list waits; /* the calls that waited, by wait_end; set by build_calls */
    VEC(const struct call *) records;
    /* A segment runs up to a call, or to the end of a step. */
    index_vec first_segments; /* by step, and one more */
    int64_vec signatures;     /* by step: equal where the calls and their order are */
    VEC(struct found_cost) costs;
    VEC(duration_id) inferred; /* edges that an edited rank ignores: if real, its peers have them */
    VEC(struct cut) cuts;
    size_t work_hint, call_hint;    /* where the last searches ended */
    VEC(struct transfer) transfers; /* calls that share a kernel are neighbours, with one node */
};

void rank_tasks_make(struct rank_tasks *tasks, const struct step_set *set, int rank_index,
                     size_t first_step, size_t step_count);
/* Frees what is not needed once the tasks are in the graph. */
void rank_tasks_trim(struct rank_tasks *tasks);
void rank_tasks_free(struct rank_tasks *tasks);

static inline void rank_tasks_add_cost(struct rank_tasks *tasks, const struct rank_task *task,
                                       enum cost_kind kind, duration_id duration)
{
    VEC_PUSH(tasks->costs, (struct found_cost){{duration, kind, 0}, task->segment});
}

/* The last task that had ended by `time`, among those launched by `order`; or NULL. */
const struct rank_task *rank_tasks_work_before(struct rank_tasks *tasks, int64_t time,
                                               int64_t order);
const struct rank_task *rank_tasks_call_before(struct rank_tasks *tasks, int64_t time,
                                               int64_t order, const struct rank_task *except);
