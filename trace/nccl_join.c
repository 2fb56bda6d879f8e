#include "trace/nccl_join.h"

#include <string.h>

#include "trace/event.h"

/* CUPTI and we read the clock separately. */
#define LAUNCH_SLACK (20 * MICROSECOND)
/* A GPU's timer is taken to drift from its host's by at most one part in this many. */
#define TIMER_STEADINESS 20000
/* More than a host can be ahead of its GPU, so that nothing unfinished is forgotten. */
#define KEPT_ANYWAY 65536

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
    /* Threads write nearly in order. */
    size_t at = VEC_PUSH(join->ops, op);
    for (; at && join->ops.items[at - 1].fields[NCCL_OP_ID] > op.fields[NCCL_OP_ID]; at--)
        join->ops.items[at] = join->ops.items[at - 1];
    join->ops.items[at] = op;
}

static void take_channel(struct nccl_join *join, const struct record *record)
{
    int64_t id = record->fields[NCCL_CHANNEL_OP], gpu_time = record->fields[NCCL_CHANNEL_GPU_TIME];
    size_t at = VEC_PARTITION(op, join->ops, op->fields[NCCL_OP_ID] < id);
    join->has_channels = true;
    if (at == join->ops.count || join->ops.items[at].fields[NCCL_OP_ID] != id)
        return;
    struct nccl_op *op = &join->ops.items[at];
    /* Version 3 gives no GPU time, so the moment that the proxy noticed has to do. */
    gpu_time = gpu_time > 0 && gpu_time <= MAX_TIME ? gpu_time : record->time;
    if (record->fields[NCCL_CHANNEL_ENDS])
        op->channels.end = max64(op->channels.end, gpu_time);
    else
        op->channels.start = min64(op->channels.start, gpu_time);
    op->open_channels += record->fields[NCCL_CHANNEL_ENDS] ? -1 : 1;
    if (record->time - gpu_time < op->host_lag) {
        op->host_lag = record->time - gpu_time;
        op->lag_time = record->time;
    }
}

static void take_kernel(struct nccl_join *join, const struct record *record)
{
    const int64_t *fields = record->fields;
    int64_t duration = min64(fields[KERNEL_DURATION], MAX_DURATION);
    enum call_progress progress = duration >= 0                ? PROGRESS_FINISHED
                                  : duration == KERNEL_RUNNING ? PROGRESS_STARTED
                                                               : PROGRESS_UNFINISHED;
    VEC_PUSH(join->kernels, (struct nccl_kernel){
                                record->time - bounded(fields[NCCL_KERNEL_LAUNCH_LEAD]),
                                fields[KERNEL_GRAPH] ? 0 : fields[NCCL_KERNEL_LAUNCH_THREAD],
                                fields[KERNEL_CORRELATION],
                                .time = {record->time, record->time + max64(duration, 0), progress},
                                .in_graph = fields[KERNEL_GRAPH] != 0});
}

void nccl_join_take(struct nccl_join *join, const struct record *record)
{
    const int64_t *fields = record->fields;
    if (record->kind == RECORD_NCCL_OP)
        take_op(join, record);
    else if (record->kind == RECORD_NCCL_CHANNEL)
        take_channel(join, record);
    else if (record->kind == RECORD_NCCL_KERNEL)
        take_kernel(join, record);
    else if (record->kind == RECORD_FORCED_FLUSH)
        VEC_PUSH(join->stalls, (struct interval){record->time - bounded(fields[FORCED_FLUSH_QUIET]),
                                                 record->time});
    else
        VEC_PUSH(join->plans,
                 (struct nccl_plan){fields[NCCL_PLAN_ID],
                                    record->time - bounded(fields[NCCL_PLAN_LEAD]), record->time,
                                    fields[NCCL_PLAN_THREAD], (unsigned)fields[NCCL_PLAN_FLAGS],
                                    .correlation = UNKNOWN});
}

void nccl_join_forget(struct nccl_join *join, int64_t time)
{
    if (join->ops.count < 2 * KEPT_ANYWAY)
        return;
    int64_t horizon = join->ops.items[join->ops.count - KEPT_ANYWAY].enqueued;
    if (horizon >= time || horizon <= join->ops.items[KEPT_ANYWAY / 2].enqueued)
        return;
    VEC_KEEP(op, join->ops, op->enqueued >= horizon);
    VEC_KEEP(plan, join->plans, plan->latest >= horizon);
    VEC_KEEP(kernel, join->kernels, kernel->time.end >= horizon);
}

static int by_id(const void *a, const void *b)
{
    return COMPARE(((const struct nccl_plan *)a)->id, ((const struct nccl_plan *)b)->id);
}

static struct nccl_plan *plan_of(const struct nccl_join *join, const struct nccl_op *op)
{
    size_t at = VEC_PARTITION(plan, join->plans, plan->id < op->fields[NCCL_OP_PLAN]);
    return at < join->plans.count && join->plans.items[at].id == op->fields[NCCL_OP_PLAN]
               ? &join->plans.items[at]
               : NULL;
}

static void count_ops(struct nccl_join *join)
{
    VEC_EACH (op, join->ops) {
        struct nccl_plan *plan = plan_of(join, op);
        if (plan)
            plan->group = plan->op_count++ == 0 || plan->group == op->fields[NCCL_OP_GROUP]
                              ? op->fields[NCCL_OP_GROUP]
                              : UNKNOWN;
    }
}

static void give_kernel(struct nccl_plan *plan, struct nccl_kernel *kernel)
{
    kernel->is_explained = true;
    if (plan->correlation == UNKNOWN) {
        plan->correlation = kernel->correlation;
        plan->time = kernel->time;
        return;
    }
    plan->time = (struct device_time){
        min64(plan->time.start, kernel->time.start), max64(plan->time.end, kernel->time.end),
        (enum call_progress)min64(plan->time.progress, kernel->time.progress)};
}

static int by_thread_and_launch(const void *a, const void *b)
{
    const struct nccl_kernel *left = a, *right = b;
    return left->thread != right->thread ? COMPARE(left->thread, right->thread)
                                         : COMPARE(left->launched, right->launched);
}

/* The last kernel that the plan's thread launched before it, or with hooks all those of the call.
 */
static void join_on_thread(struct nccl_join *join, struct nccl_plan *plan)
{
    struct nccl_kernel latest = {.launched = plan->latest, .thread = plan->thread};
    size_t at = VEC_PARTITION(kernel, join->kernels, by_thread_and_launch(kernel, &latest) <= 0);
    while (at--) {
        struct nccl_kernel *kernel = &join->kernels.items[at];
        if (kernel->thread != plan->thread || kernel->is_explained ||
            kernel->launched < plan->earliest - LAUNCH_SLACK)
            return;
        give_kernel(plan, kernel);
        if (!(plan->flags & NCCL_PLAN_WHOLE_CALL))
            return;
    }
}

static int by_launch(const void *a, const void *b)
{
    return COMPARE(((const struct nccl_kernel *)a)->launched,
                   ((const struct nccl_kernel *)b)->launched);
}

/* The one kernel that some other thread launched between this plan and the next. */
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
    /* Each communicator gets its own kernel, and nothing tells which is whose. */
    return plan->op_count && plan->group != UNKNOWN && plan->thread &&
           !(plan->flags & NCCL_PLAN_FAILED);
}

static void join_plans(struct nccl_join *join)
{
    VEC_SORT(join->kernels, by_thread_and_launch);
    VEC_EACH (plan, join->plans)
        if (can_join(plan) && !(plan->flags & NCCL_PLAN_DEFERRED))
            join_on_thread(join, plan);
    VEC_SORT(join->kernels, by_launch);
    VEC_EACH (plan, join->plans)
        if (can_join(plan) && plan->flags & NCCL_PLAN_DEFERRED)
            join_deferred(join, plan, plan < &VEC_LAST(join->plans) ? plan[1].earliest : INT64_MAX);
}

static void tighten_lag(struct nccl_op *op, const struct nccl_op **neighbour)
{
    if (op->host_lag == INT64_MAX)
        return;
    const struct nccl_op *other = *neighbour;
    /* Another GPU of the process has another timer. */
    if (other && other->fields[NCCL_OP_GROUP] == op->fields[NCCL_OP_GROUP])
        op->host_lag = min64(op->host_lag, other->host_lag + abs64(op->lag_time - other->lag_time) /
                                                                 TIMER_STEADINESS);
    *neighbour = op;
}

/* The proxy notices late by a varying amount, so the least lag nearby is the clocks' offset. */
static void fit_gpu_timer(struct nccl_join *join)
{
    enum {
        LANES = 64
    };
    const struct nccl_op *earlier[LANES] = {0}, *later[LANES] = {0};
    VEC_EACH (op, join->ops)
        tighten_lag(op, &earlier[(uint64_t)op->fields[NCCL_OP_GROUP] % LANES]);
    for (size_t i = join->ops.count; i--;)
        tighten_lag(&join->ops.items[i],
                    &later[(uint64_t)join->ops.items[i].fields[NCCL_OP_GROUP] % LANES]);
}

static int64_t on_host_clock(const struct nccl_op *op, int64_t gpu_time)
{
    return min64(max64(gpu_time + op->host_lag, 0), MAX_TIME);
}

static void time_by_channels(struct nccl_op *op)
{
    if (op->channels.start == INT64_MAX) {
        op->by_channels = op->time.progress == PROGRESS_ENQUEUED;
        return;
    }
    op->by_channels = true;
    op->time =
        (struct device_time){on_host_clock(op, op->channels.start), .progress = PROGRESS_STARTED};
    if (op->open_channels <= 0 && op->channels.end >= op->channels.start) {
        op->time.end = on_host_clock(op, op->channels.end);
        op->time.progress = PROGRESS_FINISHED;
    }
}

/* A graph's kernels have no launch of their own, but its channels ran at the same time. */
static void explain_by_channels(struct nccl_join *join)
{
    interval_set timed = {0};
    VEC_EACH (op, join->ops)
        if (op->by_channels && op->time.progress == PROGRESS_FINISHED)
            intervals_add(&timed, op->time.start - LAUNCH_SLACK, op->time.end + LAUNCH_SLACK);
    intervals_normalise(&timed);
    VEC_EACH (kernel, join->kernels) {
        struct interval span = {kernel->time.start, kernel->time.end};
        kernel->is_explained |= 2 * intervals_uncovered(&timed, span) < span.end - span.start;
    }
    VEC_FREE(timed);
}

/* A kernel that was unfinished at a forced flush is never heard of again. It still counts as
 * unfinished only if the GPU stood still at the time, and finished no operation enqueued since. */
static void doubt_unfinished(struct nccl_join *join)
{
    int64_t went_on_after = INT64_MIN;
    VEC_EACH (op, join->ops)
        if (op->time.progress == PROGRESS_FINISHED)
            went_on_after = max64(went_on_after, op->enqueued);
    VEC_EACH (op, join->ops) {
        if (op->by_channels || op->time.progress == PROGRESS_FINISHED)
            continue;
        size_t next = VEC_PARTITION(stall, join->stalls, stall->end < op->enqueued);
        const struct interval *stall = next < join->stalls.count ? &join->stalls.items[next] : NULL;
        if (!stall || stall->end - stall->start < SHORTEST_STALL_NS || stall->end < went_on_after)
            op->time.progress = PROGRESS_ENQUEUED;
    }
}

void nccl_join_resolve(struct nccl_join *join)
{
    VEC_SORT(join->plans, by_id);
    count_ops(join);
    join_plans(join);
    fit_gpu_timer(join);
    VEC_EACH (op, join->ops) {
        const struct nccl_plan *plan = plan_of(join, op);
        if (plan) {
            op->time = plan->time;
            op->correlation = plan->correlation;
            op->fused = plan->op_count;
            op->failed = plan->flags & NCCL_PLAN_FAILED;
        }
        if (join->has_channels && op->time.progress != PROGRESS_FINISHED)
            time_by_channels(op);
    }
    doubt_unfinished(join);
    explain_by_channels(join);
}

void nccl_join_free(struct nccl_join *join)
{
    VEC_FREE(join->ops);
    VEC_FREE(join->plans);
    VEC_FREE(join->kernels);
    VEC_FREE(join->stalls);
}
