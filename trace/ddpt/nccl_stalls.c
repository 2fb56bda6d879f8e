#include "trace/ddpt/nccl_stalls.h"

#include "trace/event.h"

void nccl_stalls_take(struct nccl_join *join, const struct record *record, size_t index)
{
    const int64_t *fields = record->fields;
    struct gpu_stall *last = join->stalls.count ? &VEC_LAST(join->stalls) : NULL;
    if (record->kind == RECORD_FORCED_FLUSH) {
        int64_t quiet = min64(max64(fields[FORCED_FLUSH_QUIET], 0), MAX_TIME);
        VEC_PUSH(join->stalls, (struct gpu_stall){record->time - quiet, record->time, INT64_MAX,
                                                  .last_launch = INT64_MIN});
    } else if (record->kind != RECORD_BUSY && fields[KERNEL_DURATION] < 0) {
        VEC_PUSH(join->unfinished,
                 (struct unfinished_kernel){record->time, fields[KERNEL_CORRELATION], index,
                                            fields[KERNEL_DURATION] == KERNEL_RUNNING});
    } else if (last && record->time > last->flushed) {
        last->resumed = min64(last->resumed, record->time);
    }
}

/* A running kernel's record has its start, and a pending one's the time just after the flush. */
struct gpu_stall *nccl_stalls_find(const struct nccl_join *join, int64_t time, bool has_started)
{
    size_t earlier = VEC_PARTITION(stall, join->stalls, stall->flushed <= time);
    size_t index = has_started ? earlier : earlier - 1;
    return index < join->stalls.count ? &join->stalls.items[index] : NULL;
}

/* A stream runs its kernels in order, and so does a graph from one replay to the next. */
static bool went_on(const struct nccl_join *join, const struct nccl_kernel *kernel, int64_t flushed)
{
    for (const struct nccl_kernel *later = kernel; later <= &VEC_LAST(join->kernels); later++)
        if (later->time.progress == PROGRESS_FINISHED && later->time.start > flushed &&
            (later->stream == kernel->stream || (kernel->graph && later->graph == kernel->graph)))
            return true;
    return false;
}

void nccl_stalls_forget(struct nccl_join *join, const size_t *places, int64_t time)
{
    bool *stays = xcalloc(join->stalls.count, sizeof *stays);
    VEC_EACH (stall, join->stalls)
        stays[stall - join->stalls.items] =
            stall->flushed >= time || stall == &VEC_LAST(join->stalls);
    VEC_EACH (kernel, join->unfinished) {
        const struct gpu_stall *stall = nccl_stalls_find(join, kernel->time, kernel->has_started);
        if (kernel->index != NOT_COMMUNICATION)
            kernel->index = places[kernel->index];
        if (stall && kernel->index != NOT_COMMUNICATION)
            stays[stall - join->stalls.items] = true;
    }
    VEC_KEEP(kernel, join->unfinished, ({
                 const struct gpu_stall *stall =
                     nccl_stalls_find(join, kernel->time, kernel->has_started);
                 stall ? stays[stall - join->stalls.items] : kernel->time >= time;
             }));
    VEC_KEEP(stall, join->stalls, stays[stall - join->stalls.items]);
    free(stays);
}

static void recover(struct nccl_join *join, const struct gpu_stall *stall,
                    struct rank_summary *summary)
{
    int64_t bound = min64(stall->resumed, summary->final.time);
    if (!stall->first || stall->first->index == NOT_COMMUNICATION ||
        bound - stall->start < SHORTEST_STALL_NS)
        return;
    struct nccl_kernel *kernel = &join->kernels.items[stall->first->index];
    bool is_presumed = !went_on(join, kernel, stall->flushed);
    if (is_presumed && !summary->final.exited_cleanly)
        return;
    bool knows_launch = kernel->launched < kernel->time.start;
    int64_t start = stall->first->has_started ? kernel->time.start
                    : knows_launch            ? max64(stall->start, kernel->launched)
                                              : stall->start;
    kernel->time = (struct device_time){min64(start, bound), bound, PROGRESS_FINISHED,
                                        .end_is_bound = true, .is_presumed = is_presumed};
    kernel->launched = min64(kernel->launched, start);
    /* A host that ran ahead has had whole steps in the queue. */
    size_t own = VEC_PARTITION(step, summary->steps, step->end < kernel->launched);
    if (own < summary->steps.count)
        intervals_add(&summary->unsampled, summary->steps.items[own].end, stall->last_launch + 1);
}

void nccl_stalls_recover(struct nccl_join *join, struct rank_summary *summary)
{
    VEC_EACH (kernel, join->unfinished) {
        struct gpu_stall *stall = nccl_stalls_find(join, kernel->time, kernel->has_started);
        if (stall && (!stall->first || kernel->correlation < stall->first->correlation))
            stall->first = kernel;
        if (stall && kernel->index != NOT_COMMUNICATION)
            stall->last_launch =
                max64(stall->last_launch, join->kernels.items[kernel->index].launched);
    }
    VEC_EACH (stall, join->stalls)
        recover(join, stall, summary);
}

/* An operation counts as unfinished only if the GPU was stalled at the time, and finished no
 * operation that was enqueued since. */
void nccl_stalls_mark_unfinished(struct nccl_join *join)
{
    int64_t went_on_after = join->past.went_on_after;
    VEC_EACH (op, join->ops)
        if (op->time.progress == PROGRESS_FINISHED && !op->time.is_presumed)
            went_on_after = max64(went_on_after, op->enqueued);
    join->past.went_on_after = went_on_after;
    VEC_EACH (op, join->ops) {
        if (op->by_channels || op->time.progress == PROGRESS_FINISHED)
            continue;
        size_t next = VEC_PARTITION(stall, join->stalls, stall->flushed < op->enqueued);
        const struct gpu_stall *stall =
            next < join->stalls.count ? &join->stalls.items[next] : NULL;
        op->was_flushed = op->time.progress != PROGRESS_ENQUEUED;
        if (!stall || stall->flushed - stall->start < SHORTEST_STALL_NS ||
            stall->flushed < went_on_after)
            op->time.progress = PROGRESS_ENQUEUED;
    }
}
