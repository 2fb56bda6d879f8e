#include "analysis/replay/rank_tasks.h"

#include "analysis/replay/handovers.h"
#include "base/sort.h"

/* A call that starts within this time of another's end was waiting for it. */
#define DEVICE_HANDOVER (50 * MICROSECOND)
#define HOST_HANDOVER (200 * MICROSECOND)
#define LOOK_BACK 16

static struct interval span_of(const struct step_table *table, int rank_index, size_t first,
                               size_t count)
{
    struct interval whole = {INT64_MAX, INT64_MIN};
    for (size_t step = first; step < first + count; step++) {
        const struct step_span *span = step_table_span(table, rank_index, step);
        if (step_span_is_present(span))
            whole = (struct interval){min64(whole.start, span->device.start), span->device.end};
    }
    return whole.start < whole.end ? whole : (struct interval){0, 0};
}

ALWAYS_INLINE struct rank_task *add_task(rank_task_vec *list, int64_t start, int64_t end,
                                         int64_t issued)
{
    struct rank_task *task = memset(VEC_ADD(*list), 0, sizeof *task);
    task->start = start;
    task->end = end;
    task->issued = issued;
    task->issue_node = task->end_node = NO_NODE;
    return task;
}

static int by_times(const void *a, const void *b)
{
    const struct call *left = *(const struct call *const *)a,
                      *right = *(const struct call *const *)b;
    return left->start != right->start ? COMPARE(left->start, right->start)
           : left->end != right->end   ? COMPARE(left->end, right->end)
           : left->op != right->op     ? COMPARE(left->op, right->op)
                                       : COMPARE(left, right);
}

static int by_end(const void *a, const void *b)
{
    const struct rank_task *left = *(struct rank_task *const *)a,
                           *right = *(struct rank_task *const *)b;
    return left->end != right->end ? COMPARE(left->end, right->end) : COMPARE(left, right);
}

static void gather_calls(struct rank_tasks *tasks)
{
    const struct rank_summary *summary = tasks->summary;
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t at = VEC_PARTITION(call, *lists[i], call->start < tasks->span.start);
        for (; at < lists[i]->count && lists[i]->items[at].start < tasks->span.end; at++)
            if (lists[i]->items[at].end != UNKNOWN)
                VEC_PUSH(tasks->records, &lists[i]->items[at]);
    }
    VEC_SORT_INLINE(tasks->records, by_times);
    VEC_RESERVE(tasks->calls, tasks->records.count);
    VEC_EACH (record, tasks->records) {
        const struct call *call = *record;
        if (!tasks->calls.count || VEC_LAST(tasks->calls).start != call->start ||
            VEC_LAST(tasks->calls).end != call->end) {
            add_task(&tasks->calls, call->start, call->end,
                     summary_knows_issue(summary, call) ? call->issued : UNKNOWN);
            VEC_LAST(tasks->calls).first_call = (uint32_t)(record - tasks->records.items);
        }
        VEC_LAST(tasks->calls).call_count++;
    }
}

ALWAYS_INLINE void add_work(struct rank_tasks *tasks, struct work work)
{
    work.start =
        max64(work.start, tasks->work.count ? VEC_LAST(tasks->work).end : tasks->span.start);
    if (work.end < work.start)
        return;
    add_task(&tasks->work, work.start, work.end, work.issued)->is_copy = work.is_copy;
}

static void gather_kernels(struct rank_tasks *tasks)
{
    const struct activity *activity = &tasks->summary->activity;
    size_t at = VEC_PARTITION(work, activity->work, work->start < tasks->span.start), issued = 0;
    size_t end = VEC_PARTITION(work, activity->work, work->start < tasks->span.end);
    VEC_RESERVE(tasks->work, end > at ? end - at : 1);
    for (; at < end; at++)
        add_work(tasks, activity->work.items[at]);
    VEC_EACH (task, tasks->work)
        issued += task->issued != UNKNOWN;
    tasks->has_launches = issued * 2 > tasks->work.count;
}

static void gather_compute(struct rank_tasks *tasks)
{
    const interval_set *compute = &tasks->summary->compute;
    size_t at = VEC_PARTITION(busy, *compute, busy->end <= tasks->span.start);
    size_t end = VEC_PARTITION(busy, *compute, busy->start < tasks->span.end);
    VEC_RESERVE(tasks->work, end > at ? end - at : 1);
    for (; at < end; at++)
        add_work(tasks,
                 (struct work){compute->items[at].start,
                               min64(compute->items[at].end, tasks->span.end), .issued = UNKNOWN});
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* With no launches, only the moment at which a call starts tells what work comes before it. */
static void split_work(struct rank_tasks *tasks, const struct step_table *table)
{
    int64_vec cuts = {0};
    VEC_EACH (call, tasks->calls) {
        call->issued = UNKNOWN;
        VEC_PUSH(cuts, call->start);
    }
    for (size_t i = 0; i < tasks->step_count; i++)
        VEC_PUSH(cuts,
                 step_table_span(table, tasks->rank_index, tasks->first_step + i)->device.end);
    VEC_SORT_INLINE(cuts, by_time); /* two runs that are in order */
    rank_task_vec whole = tasks->work;
    tasks->work = (rank_task_vec){0};
    VEC_RESERVE(tasks->work, whole.count + cuts.count + 1);
    size_t next = 0;
    VEC_EACH (task, whole) {
        for (; next < cuts.count && cuts.items[next] < task->end; next++)
            if (cuts.items[next] > task->start)
                add_work(tasks,
                         (struct work){task->start, cuts.items[next], UNKNOWN, task->is_copy});
        add_work(tasks, (struct work){task->start, task->end, UNKNOWN, task->is_copy});
    }
    VEC_FREE(whole);
    VEC_FREE(cuts);
}

/* If a call was queued and its launch came only as the queue freed, the launch does not tell when
 * it was ready. */
static void find_queued(struct rank_tasks *tasks)
{
    VEC_EACH (call, tasks->calls) {
        const struct rank_task *before =
            rank_tasks_call_before(tasks, call->start, INT64_MAX, call);
        const struct call *record = tasks->records.items[call->first_call];
        int64_t handover =
            tasks->summary->groups.items[record->group].on_device ? DEVICE_HANDOVER : HOST_HANDOVER;
        call->is_queued = before && call->start - before->end < handover;
        if (call->is_queued && call->issued > before->end - 2 * handover)
            call->issued = UNKNOWN;
    }
}

/* Work whose launch is not in the trace, as with a recorded copy, comes after the calls that began
 * before it. `next` is the launch of the work that follows. */
static int64_t order_without_launch(struct rank_tasks *tasks, const struct rank_task *task,
                                    int64_t next)
{
    size_t begun =
        VEC_PARTITION_NEAR(call, tasks->calls, &tasks->call_hint, call->start < task->start);
    for (size_t i = begun; i-- && i + LOOK_BACK >= begun;)
        if (tasks->calls.items[i].issued != UNKNOWN && tasks->calls.items[i].issued < next)
            return tasks->calls.items[i].issued;
    return UNKNOWN;
}

static void set_orders(struct rank_tasks *tasks)
{
    int64_t next = INT64_MAX;
    for (size_t i = tasks->work.count; i--;) {
        struct rank_task *task = &tasks->work.items[i];
        next = task->issued != UNKNOWN ? task->issued : next;
        task->order = !tasks->has_launches      ? task->start
                      : task->issued != UNKNOWN ? task->issued
                                                : order_without_launch(tasks, task, next);
    }
    int64_t order = INT64_MIN;
    VEC_EACH (task, tasks->work)
        task->order = order = max64(order, task->order);
    VEC_EACH (call, tasks->calls) {
        size_t begun =
            VEC_PARTITION_NEAR(task, tasks->work, &tasks->work_hint, task->start < call->start);
        call->order = call->issued != UNKNOWN ? call->issued
                      : !tasks->has_launches  ? call->start - 1
                      : begun                 ? tasks->work.items[begun - 1].order
                                              : INT64_MIN;
        if (call->issued == UNKNOWN && call > tasks->calls.items)
            call->order = max64(call->order, call[-1].order);
    }
}

static int by_order(const void *a, const void *b)
{
    const struct rank_task *left = *(struct rank_task *const *)a,
                           *right = *(struct rank_task *const *)b;
    return left->order != right->order   ? COMPARE(left->order, right->order)
           : left->start != right->start ? COMPARE(left->start, right->start)
                                         : COMPARE(left->call_count, right->call_count);
}

/* Far faster than hash_number. The multiplier is 2^64 over the golden ratio. */
static uint64_t mix(uint64_t hash, uint64_t number)
{
    hash = (hash ^ number) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* A call that has lost its launch may lack a size, which its partners know. */
static uint64_t add_to_signature(uint64_t signature, const struct rank_tasks *tasks,
                                 const struct alignment *alignment, const struct call *call)
{
    const struct collective *match = alignment_match_of(alignment, tasks->rank_index, call);
    int64_t bytes = call->bytes == UNKNOWN && match ? match->bytes : call->bytes;
    signature = mix(mix(signature, call->op), tasks->summary->groups.items[call->group].size);
    return mix(signature, call->op == OP_ALLREDUCE ? bytes : 0);
}

static void set_segments(struct rank_tasks *tasks, const struct step_set *set)
{
    const struct step_table *table = set->table;
    rank_task_list all = {0};
    VEC_RESERVE(all, tasks->work.count + tasks->calls.count + 1);
    VEC_EACH (task, tasks->work)
        VEC_PUSH(all, task);
    VEC_EACH (task, tasks->calls)
        VEC_PUSH(all, task);
    VEC_SORT_INLINE(all, by_order);
    size_t segment = 0, next = 0;
    for (size_t i = 0; i < tasks->step_count; i++, segment++) {
        int64_t end = step_table_span(table, tasks->rank_index, tasks->first_step + i)->device.end;
        uint64_t signature = HASH_SEED;
        VEC_PUSH(tasks->first_segments, segment);
        for (; next < all.count && all.items[next]->start < end; next++) {
            all.items[next]->segment = (uint32_t)segment;
            if (all.items[next]->call_count == 0)
                continue;
            const struct call *call = tasks->records.items[all.items[next]->first_call];
            signature = add_to_signature(signature, tasks, set->alignment, call);
            segment++;
        }
        VEC_PUSH(tasks->signatures, (int64_t)signature);
    }
    for (; next < all.count; next++)
        all.items[next]->segment = (uint32_t)segment - 1;
    VEC_PUSH(tasks->first_segments, segment);
    VEC_FREE(all);
}

void rank_tasks_make(struct rank_tasks *tasks, const struct step_set *set, int rank_index,
                     size_t first_step, size_t step_count)
{
    *tasks = (struct rank_tasks){rank_index, &set->alignment->job->ranks.items[rank_index],
                                 first_step, step_count,
                                 .span = span_of(set->table, rank_index, first_step, step_count)};
    gather_calls(tasks);
    if (tasks->summary->activity.granularity == GRANULARITY_KERNELS)
        gather_kernels(tasks);
    else
        gather_compute(tasks);
    handovers_trim_overlaps(tasks);
    VEC_EACH (task, tasks->calls)
        VEC_PUSH(tasks->calls_by_end, task);
    VEC_SORT_INLINE(tasks->calls_by_end, by_end);
    if (!tasks->has_launches)
        split_work(tasks, set->table);
    find_queued(tasks);
    set_orders(tasks);
    set_segments(tasks, set);
}

const struct rank_task *rank_tasks_work_before(struct rank_tasks *tasks, int64_t time,
                                               int64_t order)
{
    size_t count = VEC_PARTITION_NEAR(task, tasks->work, &tasks->work_hint,
                                      task->end <= time + TASK_SLACK && task->order <= order);
    return count ? &tasks->work.items[count - 1] : NULL;
}

const struct rank_task *rank_tasks_call_before(struct rank_tasks *tasks, int64_t time,
                                               int64_t order, const struct rank_task *except)
{
    size_t ended = VEC_PARTITION_NEAR(task, tasks->calls_by_end, &tasks->call_hint,
                                      (*task)->end <= time + TASK_SLACK);
    for (size_t i = ended; i-- && i + LOOK_BACK >= ended;) {
        const struct rank_task *task = tasks->calls_by_end.items[i];
        if (task->order <= order && (!except || task < except))
            return task;
    }
    return NULL;
}

void rank_tasks_trim(struct rank_tasks *tasks)
{
    VEC_FREE(tasks->work);
    VEC_FREE(tasks->calls);
    VEC_FREE(tasks->calls_by_end);
    VEC_FREE(tasks->waits);
    VEC_FREE(tasks->records);
    VEC_FREE(tasks->costs);
}

void rank_tasks_free(struct rank_tasks *tasks)
{
    rank_tasks_trim(tasks);
    VEC_FREE(tasks->first_segments);
    VEC_FREE(tasks->signatures);
    VEC_FREE(tasks->inferred);
    VEC_FREE(tasks->cuts);
    VEC_FREE(tasks->transfers);
}
