#include "analysis/replay/rank_tasks.h"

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

static struct rank_task new_task(int64_t start, int64_t end, int64_t issued)
{
    return (struct rank_task){start, end, issued, .issue_node = NO_NODE, .end_node = NO_NODE};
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

static void gather_calls(struct program *program)
{
    const struct rank_summary *summary = program->summary;
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t at = VEC_PARTITION(call, *lists[i], call->start < program->span.start);
        for (; at < lists[i]->count && lists[i]->items[at].start < program->span.end; at++)
            if (lists[i]->items[at].end != UNKNOWN)
                VEC_PUSH(program->parts, &lists[i]->items[at]);
    }
    VEC_SORT(program->parts, by_times);
    VEC_EACH (part, program->parts) {
        const struct call *call = *part;
        if (!program->calls.count || VEC_LAST(program->calls).start != call->start ||
            VEC_LAST(program->calls).end != call->end) {
            VEC_PUSH(program->calls,
                     new_task(call->start, call->end,
                              summary_knows_issue(summary, call) ? call->issued : UNKNOWN));
            VEC_LAST(program->calls).first_call = (uint32_t)(part - program->parts.items);
        }
        VEC_LAST(program->calls).call_count++;
    }
    VEC_EACH (task, program->calls)
        VEC_PUSH(program->calls_by_end, task);
    VEC_SORT(program->calls_by_end, by_end);
}

static void add_work(struct program *program, struct work work)
{
    work.start =
        max64(work.start, program->work.count ? VEC_LAST(program->work).end : program->span.start);
    if (work.end < work.start)
        return;
    VEC_PUSH(program->work, new_task(work.start, work.end, work.issued));
    VEC_LAST(program->work).is_copy = work.is_copy;
}

static void gather_kernels(struct program *program)
{
    const struct activity *activity = &program->summary->activity;
    size_t at = VEC_PARTITION(work, activity->work, work->start < program->span.start), issued = 0;
    for (; at < activity->work.count && activity->work.items[at].start < program->span.end; at++)
        add_work(program, activity->work.items[at]);
    VEC_EACH (task, program->work)
        issued += task->issued != UNKNOWN;
    program->has_host_line = issued * 2 > program->work.count;
}

static void gather_compute(struct program *program)
{
    const interval_set *compute = &program->summary->compute;
    size_t at = VEC_PARTITION(busy, *compute, busy->end <= program->span.start);
    for (; at < compute->count && compute->items[at].start < program->span.end; at++)
        add_work(program, (struct work){compute->items[at].start,
                                        min64(compute->items[at].end, program->span.end),
                                        .issued = UNKNOWN});
}

/* With no launches, only the moment at which a call starts tells what work comes before it. */
static void split_work(struct program *program, const struct step_table *table)
{
    int64_vec cuts = {0};
    VEC_EACH (call, program->calls) {
        call->issued = UNKNOWN;
        VEC_PUSH(cuts, call->start);
    }
    for (size_t i = 0; i < program->step_count; i++)
        VEC_PUSH(cuts,
                 step_table_span(table, program->rank_index, program->first_step + i)->device.end);
    sort64(cuts.items, cuts.count);
    rank_task_vec whole = program->work;
    program->work = (rank_task_vec){0};
    size_t next = 0;
    VEC_EACH (task, whole) {
        for (; next < cuts.count && cuts.items[next] < task->end; next++)
            if (cuts.items[next] > task->start)
                add_work(program,
                         (struct work){task->start, cuts.items[next], UNKNOWN, task->is_copy});
        add_work(program, (struct work){task->start, task->end, UNKNOWN, task->is_copy});
    }
    VEC_FREE(whole);
    VEC_FREE(cuts);
}

/* Where a call was queued and its launch came only as the queue freed, that launch tells nothing
 * of when it was ready. */
static void find_queued(struct program *program)
{
    VEC_EACH (call, program->calls) {
        const struct rank_task *before = program_call_before(program, call->start, INT64_MAX, call);
        const struct call *part = program->parts.items[call->first_call];
        int64_t handover =
            program->summary->groups.items[part->group].on_device ? DEVICE_HANDOVER : HOST_HANDOVER;
        call->is_queued = before && call->start - before->end < handover;
        if (call->is_queued && call->issued > before->end - 2 * handover)
            call->issued = UNKNOWN;
    }
}

/* Work whose launch is not in the trace, as with a recorded copy, comes after the calls that began
 * before it. `next` is the launch of the work that follows. */
static int64_t order_without_launch(const struct program *program, const struct rank_task *task,
                                    int64_t next)
{
    size_t begun = VEC_PARTITION(call, program->calls, call->start < task->start);
    for (size_t i = begun; i-- && i + LOOK_BACK >= begun;)
        if (program->calls.items[i].issued != UNKNOWN && program->calls.items[i].issued < next)
            return program->calls.items[i].issued;
    return UNKNOWN;
}

static void set_orders(struct program *program)
{
    int64_t next = INT64_MAX;
    for (size_t i = program->work.count; i--;) {
        struct rank_task *task = &program->work.items[i];
        next = task->issued != UNKNOWN ? task->issued : next;
        task->order = !program->has_host_line   ? task->start
                      : task->issued != UNKNOWN ? task->issued
                                                : order_without_launch(program, task, next);
    }
    int64_t order = INT64_MIN;
    VEC_EACH (task, program->work)
        task->order = order = max64(order, task->order);
    VEC_EACH (call, program->calls) {
        size_t begun = VEC_PARTITION(task, program->work, task->start < call->start);
        call->order = call->issued != UNKNOWN   ? call->issued
                      : !program->has_host_line ? call->start - 1
                      : begun                   ? program->work.items[begun - 1].order
                                                : INT64_MIN;
        if (call->issued == UNKNOWN && call > program->calls.items)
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

static void set_segments(struct program *program, const struct step_table *table)
{
    rank_task_list all = {0};
    VEC_EACH (task, program->work)
        VEC_PUSH(all, task);
    VEC_EACH (task, program->calls)
        VEC_PUSH(all, task);
    VEC_SORT_INLINE(all, by_order);
    size_t segment = 0, next = 0;
    for (size_t i = 0; i < program->step_count; i++, segment++) {
        int64_t end =
            step_table_span(table, program->rank_index, program->first_step + i)->device.end;
        uint64_t signature = HASH_SEED;
        VEC_PUSH(program->first_segments, segment);
        for (; next < all.count && all.items[next]->start < end; next++) {
            all.items[next]->segment = (uint32_t)segment;
            if (all.items[next]->call_count == 0)
                continue;
            const struct call *call = program->parts.items[all.items[next]->first_call];
            signature = hash_number(hash_number(signature, call->op),
                                    program->summary->groups.items[call->group].size);
            signature = hash_number(signature, call->op == OP_ALLREDUCE ? call->bytes : 0);
            segment++;
        }
        VEC_PUSH(program->signatures, (int64_t)signature);
    }
    for (; next < all.count; next++)
        all.items[next]->segment = (uint32_t)segment - 1;
    VEC_PUSH(program->first_segments, segment);
    VEC_FREE(all);
}

void program_make(struct program *program, const struct step_set *set, int rank_index,
                  size_t first_step, size_t step_count)
{
    *program = (struct program){rank_index, &set->alignment->job->ranks.items[rank_index],
                                first_step, step_count,
                                .span = span_of(set->table, rank_index, first_step, step_count)};
    gather_calls(program);
    if (program->summary->activity.granularity == GRANULARITY_KERNELS)
        gather_kernels(program);
    else
        gather_compute(program);
    if (!program->has_host_line)
        split_work(program, set->table);
    find_queued(program);
    set_orders(program);
    set_segments(program, set->table);
}

const struct rank_task *program_work_before(const struct program *program, int64_t time,
                                            int64_t order)
{
    size_t count =
        VEC_PARTITION(task, program->work, task->end <= time + TASK_SLACK && task->order <= order);
    return count ? &program->work.items[count - 1] : NULL;
}

const struct rank_task *program_call_before(const struct program *program, int64_t time,
                                            int64_t order, const struct rank_task *except)
{
    size_t ended = VEC_PARTITION(task, program->calls_by_end, (*task)->end <= time + TASK_SLACK);
    for (size_t i = ended; i-- && i + LOOK_BACK >= ended;) {
        const struct rank_task *task = program->calls_by_end.items[i];
        if (task->order <= order && (!except || task < except))
            return task;
    }
    return NULL;
}

void program_drop_tasks(struct program *program)
{
    VEC_FREE(program->work);
    VEC_FREE(program->calls);
    VEC_FREE(program->calls_by_end);
    VEC_FREE(program->waits);
    VEC_FREE(program->parts);
}

void program_free(struct program *program)
{
    program_drop_tasks(program);
    VEC_FREE(program->first_segments);
    VEC_FREE(program->signatures);
    VEC_FREE(program->expenses);
}
