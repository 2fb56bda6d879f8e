/* Adds the host's launches. It takes its own time from one to the next, unless it waits for the
 * device. */
#include "analysis/replay/build.h"
#include "base/select.h"
#include "base/sort.h"
#include "trace/launch_queue.h"

/* A host that waits shows it by resuming this close to the end of what it waited for. */
#define RESUMPTION (100 * MICROSECOND)
#define BRIEF_WAIT (50 * MICROSECOND)
#define SHORTEST_SILENT_WAIT (20 * MICROSECOND)
#define LONG_SILENT_WAIT (500 * MICROSECOND)
#define TIMES_A_LONG_GAP 5
#define STEADY_DEPTH 0.75 /* the usual depth of the queue, against its greatest */
#define SOME_WAIT 0.01
#define ALWAYS_BUSY 0.97

struct host {
    struct graph *graph;
    struct rank_tasks *tasks;
    const struct rank_task *next; /* is charged with the time that leads up to its launch */
    node_id node;                 /* the last so far, at `time` */
    int64_t time, last_issue;
    int64_t long_gap; /* the 90th percentile of the host's own time between launches */
    size_t wait_hint, compute_hint;
};

ALWAYS_INLINE void advance(struct host *host, int64_t until, int64_t time, int64_t length)
{
    node_id node = graph_add_node(host->graph, time, length);
    rank_tasks_add_cost(host->tasks, host->next, COST_HOST,
                        graph_add_edge(host->graph, host->node, node, until - host->time));
    if (length > 0)
        rank_tasks_add_cost(host->tasks, host->next, COST_HOST, length_of(node));
    host->node = node;
    host->time = time;
}

static void wait_for_device(struct host *host, struct interval wait, bool is_inferred)
{
    int64_t slack = is_inferred ? RESUMPTION : 0;
    const struct rank_task *const done[] = {
        rank_tasks_work_before(host->tasks, wait.end + slack, host->last_issue),
        rank_tasks_call_before(host->tasks, wait.end + slack, host->last_issue, NULL)};
    /* What it waited for may lie before the window. */
    int64_t released =
        wait.end < host->tasks->span.start || (!done[0] && !done[1]) ? wait.end : wait.start;
    for (size_t i = 0; i < COUNT_OF(done); i++)
        released = done[i] ? max64(released, done[i]->end) : released;
    advance(host, wait.start, wait.end, wait.end - released);
    for (size_t i = 0; i < COUNT_OF(done); i++) {
        if (!done[i])
            continue;
        duration_id edge = graph_add_edge(host->graph, done[i]->end_node, host->node, 0);
        if (is_inferred)
            VEC_PUSH(host->tasks->inferred, edge);
    }
}

/* Narrows the gap to the part around `time` that the set leaves free. False if it covers it. */
static bool avoid(struct interval *gap, const interval_set *set, int64_t time)
{
    size_t after = VEC_PARTITION(span, *set, span->end <= time);
    if (after)
        gap->start = max64(gap->start, set->items[after - 1].end);
    if (after < set->count)
        gap->end = min64(gap->end, set->items[after].start);
    return gap->start < gap->end &&
           (after == set->count || set->items[after].start + RESUMPTION > time);
}

static bool has_work_left(const struct host *host, int64_t time)
{
    return rank_tasks_work_before(host->tasks, time, host->last_issue) !=
           rank_tasks_work_before(host->tasks, INT64_MAX - TASK_SLACK, host->last_issue);
}

/* Much that blocks a host leaves no record: a full launch queue, cudaFree, gloo. It shows as a gap
 * in the launches that lasts as long as the device waits for another rank. */
static void find_silent_wait(struct host *host, int64_t until)
{
    const struct rank_summary *summary = host->tasks->summary;
    size_t count = VEC_PARTITION_NEAR(call, host->tasks->waits, &host->wait_hint,
                                      (*call)->wait_end <= until + RESUMPTION);
    for (; count && host->tasks->waits.items[count - 1]->wait_end > host->time; count--) {
        const struct rank_task *call = host->tasks->waits.items[count - 1];
        struct interval gap = {host->time, until};
        if (call->order > host->last_issue ||
            !avoid(&gap, &summary->activity.input, call->wait_end) ||
            !avoid(&gap, &summary->activity.garbage_collection, call->wait_end))
            continue;
        int64_t exposed = intervals_uncovered_near(
            &summary->compute, (struct interval){call->start, call->wait_end}, &host->compute_hint);
        int64_t silent = intervals_uncovered_near(
            &summary->compute,
            (struct interval){max64(call->start, gap.start), min64(call->wait_end, gap.end)},
            &host->compute_hint);
        bool is_certain = silent >= max64(LONG_SILENT_WAIT, TIMES_A_LONG_GAP * host->long_gap);
        bool is_likely = host->tasks->host_is_always_busy && silent >= SHORTEST_SILENT_WAIT &&
                         silent * 2 > exposed && gap.end - gap.start > 2 * host->long_gap;
        if (has_work_left(host, gap.end + RESUMPTION)
                ? is_certain && host->tasks->host_is_always_busy
                : is_certain || is_likely) {
            wait_for_device(host, gap, true);
            return;
        }
    }
}

/* A brief wait that leaves earlier work running was for some other stream. */
static bool is_for_another_stream(const struct host *host, struct interval wait)
{
    return wait.end - wait.start < BRIEF_WAIT && has_work_left(host, wait.end);
}

static int by_issue(const void *a, const void *b)
{
    const struct rank_task *left = *(struct rank_task *const *)a,
                           *right = *(struct rank_task *const *)b;
    return left->issued != right->issued ? COMPARE(left->issued, right->issued)
                                         : COMPARE(left->end_node, right->end_node);
}

static void follow_launches(struct host *host, const rank_task_list *launches)
{
    const interval_set *waits = &host->tasks->summary->activity.device_waits;
    size_t next = VEC_PARTITION(wait, *waits, wait->end <= host->time);
    VEC_EACH (launch, *launches) {
        struct rank_task *task = *launch;
        host->next = task;
        for (; next < waits->count && waits->items[next].end <= task->issued; next++) {
            /* One that a launch interrupts is another thread's. */
            struct interval wait = waits->items[next];
            if (wait.start < host->time - TASK_SLACK || is_for_another_stream(host, wait))
                continue;
            find_silent_wait(host, wait.start);
            wait_for_device(host, wait, false);
        }
        find_silent_wait(host, task->issued);
        advance(host, task->issued, task->issued, 0);
        task->issue_node = host->node;
        host->last_issue = task->issued;
    }
}

static bool has_steady_queue_depth(const struct rank_tasks *tasks)
{
    int64_vec depths = {0};
    size_t hint = 0;
    VEC_EACH (task, tasks->work)
        if (task->issued > tasks->span.start)
            VEC_PUSH(depths, (task - tasks->work.items) -
                                 (int64_t)VEC_PARTITION_NEAR(done, tasks->work, &hint,
                                                             done->end <= task->issued));
    int64_t usual = lower_median64(depths.items, depths.count);
    bool keeps = depths.count && usual >= MIN_QUEUE_DEPTH &&
                 (double)usual >= STEADY_DEPTH * (double)VEC_LAST(depths);
    VEC_FREE(depths);
    return keeps;
}

/* A gap could also be the host's own work. That is more likely if it is no longer than many others,
 * and the host is seen to keep ahead with time to spare. */
static void measure_pace(struct host *host, const rank_task_list *launches)
{
    const interval_set *waits = &host->tasks->summary->activity.device_waits;
    int64_vec gaps = {0};
    double busy = 0;
    size_t hint = 0;
    VEC_RESERVE(gaps, launches->count);
    for (size_t i = 1; i < launches->count; i++) {
        struct interval gap = {launches->items[i - 1]->issued, launches->items[i]->issued};
        VEC_PUSH(gaps, intervals_uncovered_near(waits, gap, &hint));
        busy += (double)VEC_LAST(gaps);
    }
    host->long_gap =
        gaps.count ? min64(select64(gaps.items, gaps.count, gaps.count * 9 / 10), MAX_DURATION) : 0;
    double span = (double)(VEC_LAST(*launches)->issued - launches->items[0]->issued), waited = 0;
    VEC_EACH (call, host->tasks->waits)
        waited += (double)intervals_uncovered_near(
            &host->tasks->summary->compute, (struct interval){(*call)->start, (*call)->wait_end},
            &hint);
    host->tasks->host_is_always_busy = busy > ALWAYS_BUSY * span && waited > SOME_WAIT * span;
    host->tasks->host_is_throttled =
        host->tasks->host_is_always_busy && has_steady_queue_depth(host->tasks);
    VEC_FREE(gaps);
}

void build_host(struct graph *graph, struct rank_tasks *tasks)
{
    struct host host = {graph, tasks, .last_issue = INT64_MIN};
    rank_task_list launches = {0};
    VEC_RESERVE(launches, tasks->work.count + tasks->calls.count + 1);
    VEC_EACH (task, tasks->work)
        if (task->issued != UNKNOWN)
            VEC_PUSH(launches, task);
    VEC_EACH (task, tasks->calls)
        if (task->issued != UNKNOWN)
            VEC_PUSH(launches, task);
    VEC_SORT_INLINE(launches, by_issue);
    if (launches.count) {
        host.time = min64(launches.items[0]->issued, tasks->span.start);
        host.node = graph_add_node(graph, host.time, 0);
        graph_add_edge(graph, tasks->origin, host.node, host.time - tasks->span.start);
        measure_pace(&host, &launches);
        follow_launches(&host, &launches);
    }
    VEC_FREE(launches);
}
