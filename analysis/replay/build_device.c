/* Adds the edges that start each task on the device. A task starts once it is launched, the work
 * before it is done, and the calls that it needs have ended. The latest of these keeps the measured
 * delay, as it is what the task really waited for. */
#include "analysis/replay/build.h"
#include "base/select.h"

#define LONGEST_USUAL_GAP (10 * MICROSECOND)
#define LONGEST_USUAL_LATENCY (50 * MICROSECOND)
#define LONG_IDLE (500 * MICROSECOND)
#define SAMPLE 1024

struct dependency {
    node_id node;
    int64_t usual_delay;
    bool is_inferred;
};

struct device {
    struct graph *graph;
    struct rank_tasks *tasks;
    int64_t gap, latency; /* the usual ones: between queued kernels, and from launch to start */
    VEC(struct dependency) dependencies;
    size_t wait_hint;
};

static void measure_usual_delays(struct device *device)
{
    const rank_task_vec *work = &device->tasks->work;
    int64_t gaps[SAMPLE], latencies[SAMPLE];
    size_t gap_count = 0, latency_count = 0;
    for (size_t i = 1; i < work->count; i += 1 + work->count / SAMPLE) {
        const struct rank_task *task = &work->items[i];
        if (task->issued > task[-1].end)
            latencies[latency_count++] = task->start - task->issued;
        else if (task->issued < task[-1].end - LONGEST_USUAL_LATENCY) /* surely queued */
            gaps[gap_count++] = task->start - task[-1].end;
    }
    device->gap = min64(select_lower_median(gaps, gap_count), LONGEST_USUAL_GAP);
    device->latency = min64(select_lower_median(latencies, latency_count), LONGEST_USUAL_LATENCY);
}

ALWAYS_INLINE void depend_on(struct device *device, node_id node, int64_t usual_delay)
{
    if (node != NO_NODE)
        VEC_PUSH(device->dependencies, (struct dependency){node, usual_delay, false});
}

static int64_t time_of(const struct device *device, const struct dependency *dependency)
{
    return device->graph->nodes.items[dependency->node].time;
}

ALWAYS_INLINE void connect(struct device *device, const struct rank_task *task, node_id node)
{
    const struct dependency *latest = device->dependencies.items;
    VEC_EACH (dependency, device->dependencies)
        if (time_of(device, dependency) + dependency->usual_delay >
            time_of(device, latest) + latest->usual_delay)
            latest = dependency;
    VEC_EACH (dependency, device->dependencies) {
        int64_t delay = task->start - time_of(device, dependency);
        duration_id edge =
            graph_add_edge(device->graph, dependency->node, node,
                           dependency == latest ? delay : min64(delay, dependency->usual_delay));
        if (dependency->is_inferred && dependency != latest)
            VEC_PUSH(device->tasks->inferred, edge);
        if (dependency == latest)
            rank_tasks_add_cost(device->tasks, task, COST_DEVICE_GAPS, edge);
    }
    device->dependencies.count = 0;
}

/* A thread can record a call's end after the work that needed it has begun. A long idle time that
 * was mostly a wait still shows the dependency. */
static void add_call_noted_late(struct device *device, const struct rank_task *task,
                                int64_t idle_since)
{
    const rank_task_list *waits = &device->tasks->waits;
    size_t over =
        task->start - idle_since > LONG_IDLE
            ? VEC_PARTITION_NEAR(call, *waits, &device->wait_hint, (*call)->wait_end <= task->start)
            : 0;
    const struct rank_task *call = over ? waits->items[over - 1] : NULL;
    if (call && call->end > task->start && call->order <= task->order &&
        task->issued < call->wait_end &&
        2 * (call->wait_end - max64(call->start, idle_since)) > task->start - idle_since)
        depend_on(device, call->end_node, 0);
}

/* Work depends on a call that ends while the device idles. If the work was launched only
 * afterwards, the host explains the idle time too. Then only a call that ran alone counts. */
static void add_call_that_ended(struct device *device, const struct rank_task *task,
                                const struct rank_task *call, int64_t idle_since)
{
    bool ran_alone = call->start >= idle_since - TASK_SLACK, was_ready = task->issued < call->end;
    bool receives = false;
    if (call->end <= idle_since || call->order > task->order ||
        !(ran_alone || (was_ready && call->end > idle_since + 2 * device->gap)))
        return;
    for (size_t i = 0; i < call->call_count; i++)
        receives |= device->tasks->records.items[call->first_call + i]->flags & CALL_RECEIVES;
    VEC_PUSH(device->dependencies,
             (struct dependency){call->end_node, device->gap, !was_ready && !receives});
}

static void connect_work(struct device *device)
{
    struct rank_tasks *tasks = device->tasks;
    const rank_task_list *calls = &tasks->calls_by_end;
    size_t next = 0;
    VEC_EACH (task, tasks->work) {
        bool is_first = task == tasks->work.items;
        int64_t idle_since = is_first ? tasks->span.start : task[-1].end;
        int64_t latest_end = task->start + (task->start > idle_since ? TASK_SLACK : 0);
        depend_on(device, is_first ? tasks->origin : task[-1].end_node, device->gap);
        depend_on(device, task->issue_node, device->latency);
        for (; next < calls->count && calls->items[next]->end <= latest_end; next++)
            add_call_that_ended(device, task, calls->items[next], idle_since);
        add_call_noted_late(device, task, idle_since);
        connect(device, task, task->end_node);
    }
}

static void connect_call_starts(struct device *device)
{
    struct rank_tasks *tasks = device->tasks;
    const struct rank_task **last_in_group = xcalloc(tasks->summary->groups.count, sizeof(void *));
    VEC_EACH (call, tasks->calls) {
        unsigned group = tasks->records.items[call->first_call]->group;
        bool on_device = tasks->summary->groups.items[group].on_device;
        const struct rank_task *work = rank_tasks_work_before(tasks, call->start, call->order);
        const struct rank_task *before =
            rank_tasks_call_before(tasks, call->start, call->order, call);
        const struct rank_task *same = last_in_group[group];
        /* Between other queued calls, nothing shows how long ago the call became ready. */
        bool is_amid_queue = call->is_queued && call->issued == UNKNOWN && before &&
                             call < &VEC_LAST(tasks->calls) && call[1].is_queued;
        if (!is_amid_queue && (on_device || call->issue_node == NO_NODE))
            depend_on(device, work ? work->end_node : tasks->origin, device->gap);
        depend_on(device, call->issue_node, on_device ? device->latency : 0);
        if (before && (call->is_queued || !work || before->end >= work->end))
            depend_on(device, before->end_node, device->gap);
        if (on_device && same && same != before && same->end <= call->start + TASK_SLACK)
            depend_on(device, same->end_node, device->gap);
        connect(device, call, start_node_of(call));
        last_in_group[group] = call;
    }
    free(last_in_group);
}

void build_device(struct graph *graph, struct rank_tasks *tasks)
{
    struct device device = {graph, .tasks = tasks};
    measure_usual_delays(&device);
    connect_work(&device);
    connect_call_starts(&device);
    VEC_FREE(device.dependencies);
}
