#include "trace/ddpt/nccl_cut.h"

#include "trace/ddpt/nccl_channels.h"
#include "trace/ddpt/nccl_stalls.h"

/* For each group. With no kernel records, every call looks open. */
#define MAX_OPEN_CALLS 4096
/* Of a job that keeps capturing graphs. Replays of later ones are known by their kernels' names. */
#define MAX_CAPTURES 16384

bool nccl_is_unsampled(const struct rank_summary *summary, const struct nccl_op *op)
{
    return op->is_unsampled ||
           (summary->unsampled.count &&
            !intervals_uncovered(&summary->unsampled,
                                 (struct interval){op->issued, op->issued + 1}));
}

/* A communicator runs them in order. */
bool *nccl_cut_find_open(const struct rank_calls *calls, const struct nccl_join *resolved)
{
    bool *is_open = xcalloc(resolved->ops.count, sizeof *is_open);
    size_t *seen = xcalloc(calls->events->summary->groups.count, sizeof *seen);
    for (size_t i = resolved->ops.count; i--;) {
        const struct nccl_op *op = &resolved->ops.items[i];
        const struct recorded_group *group = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        if (!group || op->was_told)
            continue;
        if (op->time.progress == PROGRESS_FINISHED && !op->time.is_presumed)
            seen[group->index] = MAX_OPEN_CALLS;
        else if (!op->failed)
            is_open[i] = seen[group->index]++ < MAX_OPEN_CALLS;
    }
    free(seen);
    return is_open;
}

/* A group's operations leave in order, since that numbers its sends and receives. Returns the last
 * end of those that channels have timed. */
static int64_t choose_ops(const struct rank_calls *calls, struct nccl_join *resolved,
                          const bool *is_open, int64_t time)
{
    bool *waits = xcalloc(calls->events->summary->groups.count, sizeof *waits);
    int64_t last_end = INT64_MIN;
    size_t captures = 0;
    VEC_EACH (plan, resolved->plans)
        plan->stays = plan->latest >= time;
    VEC_EACH (op, resolved->ops) {
        const struct recorded_group *group = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        struct nccl_plan *plan = nccl_join_plan_of(resolved, op);
        op->is_due &= op->issued < time && !is_open[op - resolved->ops.items] &&
                      !(group && waits[group->index]);
        bool is_waiting = !op->is_due && !op->was_told;
        if (group)
            waits[group->index] |= is_waiting;
        if (plan)
            plan->stays |= is_waiting || (op->is_capture && captures++ < MAX_CAPTURES);
        if (op->is_due && op->by_channels && op->time.progress == PROGRESS_FINISHED)
            last_end = max64(last_end, op->time.end + LAUNCH_SLACK);
    }
    free(waits);
    return last_end;
}

static void choose_kernels(struct nccl_join *resolved, int64_t time, int64_t end_of_channels)
{
    int64_t first_replay = INT64_MAX; /* that stays; a replay leaves as a whole */
    VEC_EACH (kernel, resolved->kernels) {
        bool is_over = kernel->time.progress == PROGRESS_FINISHED ||
                       kernel->correlation < resolved->past.last_finished;
        kernel->is_due = kernel->plan ? !kernel->plan->stays
                         : kernel->is_explained && kernel->time.start < end_of_channels
                             ? true
                             : is_over && kernel->launched < time;
        if (kernel->graph && !kernel->is_due)
            first_replay = min64(first_replay, kernel->correlation);
    }
    VEC_EACH (kernel, resolved->kernels)
        kernel->is_due &=
            !kernel->graph || kernel->is_explained || kernel->correlation < first_replay;
}

void nccl_cut_choose(const struct rank_calls *calls, struct nccl_join *resolved,
                     const bool *is_open, int64_t time)
{
    choose_kernels(resolved, time, choose_ops(calls, resolved, is_open, time));
}

static void forget_ops(struct nccl_join *join, struct nccl_join *resolved,
                       const struct rank_summary *summary)
{
    size_t kept = 0;
    for (size_t i = 0; i < join->ops.count; i++) {
        const struct nccl_op *result = &resolved->ops.items[i];
        const struct nccl_plan *plan = nccl_join_plan_of(resolved, result);
        bool is_told = result->is_due || result->was_told;
        if (result->is_due)
            nccl_channels_keep_timer(&resolved->past, result);
        if (is_told && !(plan && plan->stays && (!plan->in_graph || result->is_capture)))
            continue;
        struct nccl_op *op = &join->ops.items[kept++];
        *op = join->ops.items[i];
        op->was_told = is_told;
        op->is_unsampled =
            result->issued < summary->final.time - SECOND && nccl_is_unsampled(summary, result);
    }
    join->ops.count = kept;
}

static void forget_plans(struct nccl_join *join, const struct nccl_join *resolved)
{
    VEC_KEEP(
        plan, join->plans,
        nccl_join_plan_of(resolved, &(struct nccl_op){.fields[NCCL_OP_PLAN] = plan->id})->stays);
}

static void forget_kernels(struct nccl_join *join, const struct nccl_join *resolved, int64_t time)
{
    size_t *places = xcalloc(join->kernels.count, sizeof *places), kept = 0;
    VEC_EACH (kernel, resolved->kernels)
        places[kernel->arrival] = kernel->is_due ? NOT_COMMUNICATION : 0;
    for (size_t i = 0; i < join->kernels.count; i++) {
        if (places[i] == NOT_COMMUNICATION)
            continue;
        join->kernels.items[kept] = join->kernels.items[i];
        places[i] = kept++;
    }
    join->kernels.count = kept;
    nccl_stalls_forget(join, places, time);
    free(places);
}

void nccl_cut_forget(struct nccl_join *join, struct nccl_join *resolved,
                     const struct rank_summary *summary, int64_t time)
{
    forget_ops(join, resolved, summary);
    forget_plans(join, resolved);
    forget_kernels(join, resolved, time);
    struct nccl_past old = join->past;
    join->past = resolved->past;
    resolved->past = old;
}
