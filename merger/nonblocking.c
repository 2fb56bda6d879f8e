#include "merger/nonblocking.h"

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

bool nonblocking_place(struct job *job, const struct matching *p2p)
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
