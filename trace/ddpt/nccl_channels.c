#include "trace/ddpt/nccl_channels.h"

/* A GPU's timer is taken to drift from its host's by at most one part in this many. */
#define TIMER_DRIFT_DIVISOR 20000
/* The fitted timer is good to much less than this. */
#define TIMER_SLACK MILLISECOND
#define TRACKS 64

void nccl_channels_take(struct nccl_join *join, const struct record *record)
{
    int64_t id = record->fields[NCCL_CHANNEL_OP], gpu_time = record->fields[NCCL_CHANNEL_GPU_TIME];
    size_t at = VEC_PARTITION(op, join->ops, op->fields[NCCL_OP_ID] < id);
    join->has_channels = true;
    if (at == join->ops.count || join->ops.items[at].fields[NCCL_OP_ID] != id)
        return;
    struct nccl_op *op = &join->ops.items[at];
    /* If a whole kernel runs between the proxy's looks at its start and at its end, NCCL reports
     * only the end, and with the handle of some earlier operation. */
    if (record->fields[NCCL_CHANNEL_ENDS] && !op->open_channels)
        return;
    /* Version 3 gives no GPU time, so the moment that the proxy noticed has to do. */
    gpu_time = gpu_time > 0 && gpu_time <= MAX_TIME ? gpu_time : record->time;
    if (record->fields[NCCL_CHANNEL_ENDS])
        op->channels.end = max64(op->channels.end, gpu_time);
    else
        op->channels.start = min64(op->channels.start, gpu_time);
    join->channel_progress = max64(join->channel_progress, op->enqueued);
    op->open_channels += record->fields[NCCL_CHANNEL_ENDS] ? -1 : 1;
    if (record->time - gpu_time < op->host_lag) {
        op->host_lag = record->time - gpu_time;
        op->lag_time = record->time;
    }
}

static size_t track_of(const struct nccl_op *op)
{
    return (uint64_t)op->fields[NCCL_OP_GROUP] % TRACKS;
}

void nccl_channels_keep_timer(struct nccl_past *past, const struct nccl_op *op)
{
    if (op->host_lag == INT64_MAX)
        return;
    VEC_KEEP(known, past->timers, track_of(known) != track_of(op));
    VEC_PUSH(past->timers, *op);
}

static void tighten_lag(struct nccl_op *op, const struct nccl_op **neighbour)
{
    if (op->host_lag == INT64_MAX)
        return;
    const struct nccl_op *other = *neighbour;
    /* Another GPU of the process has another timer. */
    if (other && other->fields[NCCL_OP_GROUP] == op->fields[NCCL_OP_GROUP])
        op->host_lag = min64(op->host_lag, other->host_lag + abs64(op->lag_time - other->lag_time) /
                                                                 TIMER_DRIFT_DIVISOR);
    *neighbour = op;
}

/* The proxy notices late by a varying amount, so the least lag nearby is the clocks' offset. */
static void fit_gpu_timer(struct nccl_join *join)
{
    const struct nccl_op *earlier[TRACKS] = {0}, *later[TRACKS] = {0};
    VEC_EACH (op, join->past.timers)
        earlier[track_of(op)] = op;
    VEC_EACH (op, join->ops)
        tighten_lag(op, &earlier[track_of(op)]);
    for (size_t i = join->ops.count; i--;)
        tighten_lag(&join->ops.items[i], &later[track_of(&join->ops.items[i])]);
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
    if (!op->open_channels && op->channels.end >= op->channels.start) {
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
        kernel->is_explained |= kernel->row->kind == COMM_OF_NCCL &&
                                2 * intervals_uncovered(&timed, span) < span.end - span.start;
    }
    VEC_FREE(timed);
}

void nccl_channels_resolve(struct nccl_join *join)
{
    if (!join->has_channels)
        return;
    fit_gpu_timer(join);
    /* A start before the enqueue shows that the GPU has counted work which NCCL's proxy has not.
     * All later times of that communicator are then those of other kernels. */
    struct names *shifted = &join->past.shifted;
    int64_vec *since = &join->past.first_shifted;
    VEC_EACH (op, join->ops) {
        struct text group = {(const char *)&op->fields[NCCL_OP_GROUP], sizeof(int64_t)};
        bool has_start = op->channels.start != INT64_MAX;
        if (has_start && on_host_clock(op, op->channels.start) < op->earliest - TIMER_SLACK &&
            names_intern(shifted, group) == since->count)
            VEC_PUSH(*since, op->fields[NCCL_OP_ID]);
        if (op->time.progress == PROGRESS_FINISHED)
            continue;
        op->was_refused = names_count(shifted) && names_find(shifted, group) != NO_SUCH_NAME &&
                          op->fields[NCCL_OP_ID] >= since->items[names_find(shifted, group)];
        if (!op->was_refused)
            time_by_channels(op);
    }
    explain_by_channels(join);
}
