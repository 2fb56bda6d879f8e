#include "merger/open_messages.h"

#include "base/names.h"

/* One end of the messages of a group, route and tag: how many have come how far. */
struct route_end {
    int64_t completed, posted;
    int64_t stuck; /* up to the last that a GPU was seen not to finish */
};

struct route {
    struct route_end ends[2]; /* the sender's is the second */
};

struct settling {
    struct job *job;
    size_t *const *groups;
    struct names keys;
    VEC(struct route) routes;
};

static struct route_end *ends_of(struct settling *settling, const struct rank_summary *summary,
                                 const struct open_call *call)
{
    bool sends = call->flags & CALL_SENDS;
    const int64_t key[] = {
        sends ? summary->rank : call->peer, sends ? call->peer : summary->rank, call->tag,
        (int64_t)settling->groups[summary - settling->job->ranks.items][call->group]};
    size_t index = names_intern(&settling->keys, (struct text){(const char *)key, sizeof key});
    if (index == settling->routes.count)
        VEC_PUSH(settling->routes, (struct route){0});
    return settling->routes.items[index].ends;
}

static bool is_on_device(const struct rank_summary *summary, const struct open_call *call)
{
    return call->op == OP_SEND_RECV && summary->groups.items[call->group].on_device;
}

/* NCCL's are numbered by their records, and so only in a file that has them all. */
static bool has_all_records(const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    return !final->lacks_start && final->last_loss == UNKNOWN && final->last_pause == UNKNOWN &&
           summary->sources.items->since <= 0;
}

static bool is_numbered(const struct settling *settling, const struct rank_summary *summary,
                        const struct open_call *call)
{
    if (call->op != OP_SEND_RECV || call->sequence == UNKNOWN || call->sequence == INT64_MAX ||
        call->peer < 0 || call->failed_at != UNKNOWN)
        return false;
    if (!is_on_device(summary, call))
        return call->tag >= 0;
    int peer = job_rank_index(settling->job, call->peer);
    return has_all_records(summary) && peer >= 0 &&
           has_all_records(&settling->job->ranks.items[peer]);
}

static void count(struct settling *settling, const struct rank_summary *summary,
                  const struct open_call *call)
{
    if (!is_numbered(settling, summary, call))
        return;
    struct route_end *own = &ends_of(settling, summary, call)[!!(call->flags & CALL_SENDS)];
    int64_t *reached = call->progress == PROGRESS_FINISHED   ? &own->completed
                       : call->progress == PROGRESS_ENQUEUED ? &own->posted
                                                             : &own->stuck;
    *reached = max64(*reached, call->sequence + 1);
}

static void count_rank(struct settling *settling, struct rank_summary *summary)
{
    VEC_EACH (call, summary->p2p)
        if (call->flags & CALL_NAMES_PEER)
            count(settling, summary,
                  &(struct open_call){call->group, call->sequence, .failed_at = UNKNOWN,
                                      .op = OP_SEND_RECV, PROGRESS_FINISHED, .flags = call->flags,
                                      call->peer, call->tag});
    VEC_EACH (call, summary->final.open_calls)
        if (is_on_device(summary, call))
            count(settling, summary, call);
    VEC_KEEP(call, summary->final.open_calls,
             !is_on_device(summary, call) || call->progress != PROGRESS_FINISHED);
}

static bool is_seen_to(struct settling *settling, const struct rank_summary *summary,
                       const struct open_call *call)
{
    if (!is_numbered(settling, summary, call))
        return call->progress == PROGRESS_ENQUEUED; /* which alone is no sign of waiting */
    bool sends = call->flags & CALL_SENDS;
    struct route_end *ends = ends_of(settling, summary, call), *other = &ends[!sends];
    int64_t number = call->sequence;
    /* On the host, open receives have the count so far, and take what comes next in turn. */
    if (!sends && !is_on_device(summary, call)) {
        number = max64(number, max64(ends[sends].completed, ends[sends].posted));
        ends[sends].posted = number < other->completed ? number + 1 : number;
    }
    return number < other->completed || (call->progress == PROGRESS_ENQUEUED &&
                                         number < other->posted && number >= other->stuck);
}

static bool holds_up(const struct rank_summary *summary, const struct open_call *call)
{
    return call->blocks ||
           (summary->groups.items[call->group].on_device && call->progress != PROGRESS_ENQUEUED);
}

/* A communicator runs its kernels in order. */
static void drop_queued(struct rank_summary *summary)
{
    int64_t *first = xcalloc(summary->groups.count, sizeof *first);
    for (size_t i = 0; i < summary->groups.count; i++)
        first[i] = INT64_MAX;
    VEC_EACH (call, summary->final.open_calls)
        if (holds_up(summary, call))
            first[call->group] = min64(first[call->group], call->entered);
    VEC_KEEP(call, summary->final.open_calls,
             !is_on_device(summary, call) || call->entered <= first[call->group]);
    free(first);
}

static void settle_rank(struct settling *settling, struct rank_summary *summary)
{
    /* A snapshot does not tell which of a group's messages share a communicator. */
    if (!job_provides(settling->job, IS_SNAPSHOT))
        drop_queued(summary);
    bool waits_for_others = false;
    size_t kept = 0;
    VEC_EACH (call, summary->final.open_calls) {
        bool is_done = call->op == OP_SEND_RECV && is_seen_to(settling, summary, call);
        if (is_done && !holds_up(summary, call))
            continue;
        waits_for_others |=
            call->op == OP_SEND_RECV ? holds_up(summary, call) && !is_done : call->blocks;
        call->progress = is_done ? PROGRESS_FINISHED : call->progress;
        summary->final.open_calls.items[kept++] = *call;
    }
    summary->final.open_calls.count = kept;
    VEC_KEEP(call, summary->final.open_calls,
             !waits_for_others || call->op != OP_SEND_RECV || call->progress != PROGRESS_FINISHED);
}

void open_messages_settle(struct job *job, size_t *const *groups)
{
    bool has_any = false;
    VEC_EACH (summary, job->ranks)
        VEC_EACH (call, summary->final.open_calls)
            has_any |= call->op == OP_SEND_RECV;
    if (!has_any)
        return;
    struct settling settling = {job, .groups = groups};
    VEC_EACH (summary, job->ranks)
        count_rank(&settling, summary);
    VEC_EACH (summary, job->ranks)
        settle_rank(&settling, summary);
    names_free(&settling.keys);
    VEC_FREE(settling.routes);
}
