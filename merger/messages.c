#include "merger/messages.h"

#include "base/names.h"

static struct call *member_of(struct job *job, const struct collective *pair, size_t member)
{
    call_vec *calls = &job->ranks.items[collective_rank_index(pair, member)].p2p;
    return &calls->items[pair->calls[member] - calls->items];
}

/* It keeps a nanosecond, so that an arrow can start from it. */
static bool move_to_posting(struct call *call)
{
    bool moves = call->start > call->issued;
    if (moves) {
        call->start = call->issued;
        call->end = call->start + 1;
    }
    return moves;
}

bool messages_place_arrivals(struct job *job, const struct matching *p2p)
{
    bool has_moved = false;
    VEC_EACH (pair, p2p->collectives) {
        struct call *send = member_of(job, pair, pair->comm->sender);
        struct call *receive = member_of(job, pair, !pair->comm->sender);
        if (!(send->flags & receive->flags & CALL_NAMES_PEER))
            continue;
        if (send->start > receive->end)
            has_moved |= move_to_posting(send);
        if (receive->start <= send->end)
            continue;
        if (receive->issued <= send->start)
            send->flags |= CALL_PEER_WAS_READY;
        else if (receive->issued <= send->end)
            has_moved |= move_to_posting(receive);
    }
    if (has_moved)
        VEC_EACH (summary, job->ranks)
            calls_sort(&summary->p2p);
    return has_moved;
}

/* The messages of one group, route and tag: how many are seen to be sent, and to be received. */
struct route {
    int64_t sent, received;
};

struct routes {
    struct names keys;
    VEC(struct route) list;
};

static struct route *route_of(struct routes *routes, int rank, int peer, size_t group, int64_t tag,
                              unsigned flags)
{
    bool sends = flags & CALL_SENDS;
    const int64_t key[] = {sends ? rank : peer, sends ? peer : rank, (int64_t)group, tag};
    size_t index = names_intern(&routes->keys, (struct text){(const char *)key, sizeof key});
    if (index == routes->list.count)
        VEC_PUSH(routes->list, (struct route){0});
    return &routes->list.items[index];
}

static void count_completed(struct routes *routes, const struct rank_summary *summary,
                            const size_t *groups)
{
    VEC_EACH (call, summary->p2p) {
        if (!(call->flags & CALL_NAMES_PEER) || call->sequence == UNKNOWN)
            continue;
        struct route *route = route_of(routes, summary->rank, call->peer, groups[call->group],
                                       call->tag, call->flags);
        int64_t *count = call->flags & CALL_SENDS ? &route->sent : &route->received;
        *count = max64(*count, min64(call->sequence, INT64_MAX - 1) + 1);
    }
}

/* Open receives take the messages that were sent and not received, in the order of posting. */
static bool is_delivered(struct route *route, const struct open_call *call)
{
    if (call->flags & CALL_SENDS)
        return call->sequence < route->received;
    int64_t next = max64(route->received, call->sequence);
    if (next < route->sent)
        route->received = next + 1;
    return next < route->sent;
}

static bool is_open_message(const struct open_call *call)
{
    return call->op == OP_SEND_RECV && call->sequence != UNKNOWN && call->peer >= 0 &&
           call->tag >= 0 && call->failed_at == UNKNOWN;
}

static void mark_delivered(struct routes *routes, struct rank_summary *summary,
                           const size_t *groups, unsigned direction)
{
    VEC_EACH (call, summary->final.open_calls)
        if (is_open_message(call) && call->flags & direction &&
            is_delivered(route_of(routes, summary->rank, call->peer, groups[call->group], call->tag,
                                  call->flags),
                         call))
            call->progress = PROGRESS_FINISHED;
}

static bool is_marked(const struct open_call *call)
{
    return call->op == OP_SEND_RECV && call->progress == PROGRESS_FINISHED;
}

void messages_close_delivered(struct job *job, size_t *const *groups)
{
    bool has_open = false;
    VEC_EACH (summary, job->ranks)
        VEC_EACH (call, summary->final.open_calls)
            has_open |= is_open_message(call);
    if (!has_open)
        return;
    struct routes routes = {0};
    for (size_t i = 0; i < job->ranks.count; i++)
        count_completed(&routes, &job->ranks.items[i], groups[i]);
    for (size_t i = 0; i < job->ranks.count; i++)
        mark_delivered(&routes, &job->ranks.items[i], groups[i], CALL_SENDS);
    for (size_t i = 0; i < job->ranks.count; i++)
        mark_delivered(&routes, &job->ranks.items[i], groups[i], CALL_RECEIVES);
    VEC_EACH (summary, job->ranks) {
        bool waits_for_more = false;
        VEC_EACH (call, summary->final.open_calls)
            waits_for_more |= call->blocks && !is_marked(call);
        VEC_KEEP(call, summary->final.open_calls,
                 !is_marked(call) || (call->blocks && !waits_for_more));
    }
    names_free(&routes.keys);
    VEC_FREE(routes.list);
}
