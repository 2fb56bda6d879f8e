#include "trace/ddpt/nccl_join.h"

#include <string.h>

#include "trace/ddpt/copies.h"
#include "trace/ddpt/nccl_channels.h"
#include "trace/ddpt/nccl_stalls.h"

static int64_t bounded(int64_t duration)
{
    return min64(max64(duration, -MAX_TIME), MAX_TIME);
}

static void take_op(struct nccl_join *join, const struct record *record)
{
    struct nccl_op op = {.enqueued = record->time,
                         .correlation = UNKNOWN,
                         .channels = {INT64_MAX, INT64_MIN},
                         .host_lag = INT64_MAX};
    memcpy(op.fields, record->fields, sizeof op.fields);
    join->past.op_count++;
    /* Threads write nearly in order. */
    size_t at = VEC_PUSH(join->ops, op);
    for (; at && join->ops.items[at - 1].fields[NCCL_OP_ID] > op.fields[NCCL_OP_ID]; at--)
        join->ops.items[at] = join->ops.items[at - 1];
    join->ops.items[at] = op;
}

void nccl_join_take_kernel(struct nccl_join *join, const struct record *record,
                           const struct comm_kernel *row, struct text name)
{
    nccl_stalls_take(join, record,
                     row->kind == COMM_NONE ? NOT_COMMUNICATION : join->kernels.count);
    if (row->kind == COMM_NONE)
        return;
    const int64_t *fields = record->fields;
    int64_t duration = min64(fields[KERNEL_DURATION], MAX_DURATION);
    enum call_progress progress = duration >= 0                ? PROGRESS_FINISHED
                                  : duration == KERNEL_RUNNING ? PROGRESS_STARTED
                                                               : PROGRESS_UNFINISHED;
    bool has_own_launch = row->kind == COMM_OF_NCCL && !fields[KERNEL_GRAPH];
    VEC_PUSH(join->kernels,
             (struct nccl_kernel){
                 record->time - bounded(fields[NCCL_KERNEL_LAUNCH_LEAD]),
                 has_own_launch ? fields[NCCL_KERNEL_LAUNCH_THREAD] : 0, fields[KERNEL_CORRELATION],
                 fields[KERNEL_GRAPH], hash_number(fields[KERNEL_DEVICE], fields[KERNEL_STREAM]),
                 .time = {record->time, record->time + max64(duration, 0), .progress = progress},
                 .row = row, .name = name});
    join->past.kernel_count++;
    if (duration >= 0)
        join->progress =
            max64(join->progress, min64(VEC_LAST(join->kernels).launched, record->time));
}

void nccl_join_take(struct nccl_join *join, const struct record *record)
{
    const int64_t *fields = record->fields;
    if (record->kind == RECORD_NCCL_OP)
        take_op(join, record);
    else if (record->kind == RECORD_NCCL_CHANNEL)
        nccl_channels_take(join, record);
    else if (record->kind == RECORD_FORCED_FLUSH)
        nccl_stalls_take(join, record, NOT_COMMUNICATION);
    else
        VEC_PUSH(join->plans,
                 (struct nccl_plan){fields[NCCL_PLAN_ID],
                                    record->time - bounded(fields[NCCL_PLAN_LEAD]), record->time,
                                    fields[NCCL_PLAN_THREAD], (unsigned)fields[NCCL_PLAN_FLAGS],
                                    .correlation = UNKNOWN});
}

size_t nccl_join_size(const struct nccl_join *join)
{
    return join->ops.count * sizeof *join->ops.items +
           join->plans.count * sizeof *join->plans.items +
           join->kernels.count * sizeof *join->kernels.items +
           join->unfinished.count * sizeof *join->unfinished.items +
           join->stalls.count * sizeof *join->stalls.items;
}

static int by_id(const void *a, const void *b)
{
    return COMPARE(((const struct nccl_plan *)a)->id, ((const struct nccl_plan *)b)->id);
}

struct nccl_plan *nccl_join_plan_of(const struct nccl_join *join, const struct nccl_op *op)
{
    size_t at = VEC_PARTITION(plan, join->plans, plan->id < op->fields[NCCL_OP_PLAN]);
    return at < join->plans.count && join->plans.items[at].id == op->fields[NCCL_OP_PLAN]
               ? &join->plans.items[at]
               : NULL;
}

/* With network traffic NCCL reports a graph's operations in each replay, not at its capture. */
static bool is_first_report(const struct nccl_plan *plan, const struct nccl_op *op)
{
    return !plan->in_graph || op->enqueued <= max64(plan->latest, plan->first_report);
}

static void count_ops(struct nccl_join *join)
{
    VEC_EACH (op, join->ops) {
        struct nccl_plan *plan = nccl_join_plan_of(join, op);
        if (plan && plan->op_count == 0) {
            plan->group = op->fields[NCCL_OP_GROUP];
            plan->first_report = plan->issued = op->enqueued;
            plan->in_graph = op->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH;
        }
        if (plan && is_first_report(plan, op)) {
            plan->op_count++;
            plan->group = plan->group == op->fields[NCCL_OP_GROUP] ? plan->group : UNKNOWN;
        }
    }
}

static void give_kernel(struct nccl_plan *plan, struct nccl_kernel *kernel)
{
    kernel->is_explained = true;
    kernel->plan = plan;
    plan->issued = min64(plan->issued, kernel->launched);
    if (plan->correlation == UNKNOWN) {
        plan->correlation = kernel->correlation;
        plan->time = kernel->time;
        return;
    }
    plan->time = (struct device_time){
        min64(plan->time.start, kernel->time.start), max64(plan->time.end, kernel->time.end),
        (enum call_progress)min64(plan->time.progress, kernel->time.progress),
        plan->time.end_is_bound || kernel->time.end_is_bound,
        plan->time.is_presumed || kernel->time.is_presumed};
}

static int by_thread_and_launch(const void *a, const void *b)
{
    const struct nccl_kernel *left = a, *right = b;
    return left->thread != right->thread ? COMPARE(left->thread, right->thread)
                                         : COMPARE(left->launched, right->launched);
}

/* The last kernel that the plan's thread launched before it, or with hooks all those of the call.
 * One from just before the call is taken only if the call itself launched none. */
static void join_on_thread(struct nccl_join *join, struct nccl_plan *plan)
{
    struct nccl_kernel latest = {.launched = plan->latest, .thread = plan->thread};
    size_t at = VEC_PARTITION(kernel, join->kernels, by_thread_and_launch(kernel, &latest) <= 0);
    for (int64_t slack = LAUNCH_SLACK; at--; slack = 0) {
        struct nccl_kernel *kernel = &join->kernels.items[at];
        if (kernel->thread != plan->thread || kernel->launched < plan->earliest - slack)
            break;
        if (!kernel->is_explained)
            give_kernel(plan, kernel);
        if (!(plan->flags & NCCL_PLAN_WHOLE_CALL))
            break;
    }
}

static int by_launch(const void *a, const void *b)
{
    return COMPARE(((const struct nccl_kernel *)a)->launched,
                   ((const struct nccl_kernel *)b)->launched);
}

/* The one kernel that some other thread launched between the plan's start and `until`. */
static void join_deferred(struct nccl_join *join, struct nccl_plan *plan, int64_t until)
{
    struct nccl_kernel *found = NULL;
    for (size_t at = VEC_PARTITION(kernel, join->kernels, kernel->launched < plan->earliest);
         at < join->kernels.count && join->kernels.items[at].launched < until; at++) {
        struct nccl_kernel *kernel = &join->kernels.items[at];
        if (kernel->thread == 0 || kernel->is_explained)
            continue;
        if (found)
            return;
        found = kernel;
    }
    if (found)
        give_kernel(plan, found);
}

static bool can_join(const struct nccl_plan *plan)
{
    /* Each communicator gets its own kernel, and nothing says which kernel is which one's. */
    return plan->op_count && plan->group != UNKNOWN && plan->thread && !plan->in_graph &&
           !(plan->flags & NCCL_PLAN_FAILED);
}

/* NCCL may split one call over several kernels, or fuse a broadcast into another plan's. */
static void join_within_call(struct nccl_plan *plan, struct nccl_plan *before)
{
    if (!(plan->flags & before->flags & NCCL_PLAN_OF_CALL) || !can_join(plan) ||
        !can_join(before) || plan->id >> NCCL_PLAN_INDEX_BITS != before->id >> NCCL_PLAN_INDEX_BITS)
        return;
    plan->issued = before->issued;
    if (plan->flags & NCCL_PLAN_UNREPORTED && plan->correlation == UNKNOWN) {
        plan->correlation = before->correlation;
        plan->time = before->time;
        plan->op_count = before->op_count += plan->op_count;
    }
}

static void join_plans(struct nccl_join *join)
{
    VEC_SORT(join->kernels, by_thread_and_launch);
    VEC_EACH (plan, join->plans)
        if (can_join(plan) && !(plan->flags & NCCL_PLAN_DEFERRED))
            join_on_thread(join, plan);
    for (size_t i = 1; i < join->plans.count; i++)
        join_within_call(&join->plans.items[i], &join->plans.items[i - 1]);
    VEC_SORT(join->kernels, by_launch);
    VEC_EACH (plan, join->plans) {
        if (!can_join(plan) || plan->correlation != UNKNOWN)
            continue;
        if (plan->flags & (NCCL_PLAN_DEFERRED | NCCL_PLAN_UNREPORTED))
            join_deferred(join, plan, plan < &VEC_LAST(join->plans) ? plan[1].earliest : INT64_MAX);
        /* A non-blocking call returns success if NCCL's thread was done before it. */
        else if (plan->flags & NCCL_PLAN_WHOLE_CALL)
            join_deferred(join, plan, plan->latest);
    }
}

static void take_from_plan(struct nccl_op *op, const struct nccl_plan *plan)
{
    op->issued = plan && !plan->in_graph ? plan->issued : op->enqueued;
    op->earliest = plan && !plan->in_graph ? plan->earliest : op->enqueued;
    if (!plan)
        return;
    op->time = plan->time;
    op->correlation = plan->correlation;
    op->fused = plan->op_count;
    op->failed = plan->flags & NCCL_PLAN_FAILED;
    op->is_capture = plan->in_graph && is_first_report(plan, op);
}

static struct nccl_join copy_of(const struct nccl_join *join)
{
    struct nccl_join copy = *join;
    copy.ops = VEC_COPY(join->ops);
    copy.plans = VEC_COPY(join->plans);
    copy.kernels = VEC_COPY(join->kernels);
    copy.unfinished = VEC_COPY(join->unfinished);
    copy.stalls = VEC_COPY(join->stalls);
    copy.past.graphs = VEC_COPY(join->past.graphs);
    copy.past.timers = VEC_COPY(join->past.timers);
    copy.past.shifted = copy_names(&join->past.shifted);
    copy.past.first_shifted = VEC_COPY(join->past.first_shifted);
    return copy;
}

struct nccl_join nccl_join_resolve(const struct nccl_join *join, struct rank_summary *summary)
{
    struct nccl_join copy = copy_of(join);
    VEC_EACH (kernel, copy.kernels) {
        kernel->arrival = (size_t)(kernel - copy.kernels.items);
        kernel->is_due = true;
    }
    nccl_stalls_recover(&copy, summary);
    VEC_SORT(copy.plans, by_id);
    count_ops(&copy);
    join_plans(&copy);
    VEC_EACH (op, copy.ops) {
        take_from_plan(op, nccl_join_plan_of(&copy, op));
        op->is_due = !op->was_told;
    }
    nccl_channels_resolve(&copy);
    nccl_stalls_mark_unfinished(&copy);
    VEC_EACH (kernel, copy.kernels)
        if (kernel->time.progress == PROGRESS_FINISHED)
            copy.past.last_finished = max64(copy.past.last_finished, kernel->correlation);
    return copy;
}

void nccl_join_free(struct nccl_join *join)
{
    VEC_FREE(join->ops);
    VEC_FREE(join->plans);
    VEC_FREE(join->kernels);
    VEC_FREE(join->inferred);
    VEC_FREE(join->stuck);
    VEC_FREE(join->unfinished);
    VEC_FREE(join->stalls);
    VEC_FREE(join->past.graphs);
    VEC_FREE(join->past.timers);
    VEC_FREE(join->past.first_shifted);
    names_free(&join->past.shifted);
}
