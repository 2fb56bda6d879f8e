#include "trace/load/p2p_groups.h"

struct p2p_batch {
    struct call whole;
    int sends, receives, peers; /* distinct ones; each unknown peer counts */
    bool has_self, has_empty_part;
};

static int by_batch_and_peer(const void *a, const void *b)
{
    const struct call *left = *(struct call *const *)a, *right = *(struct call *const *)b;
    return left->issued != right->issued ? COMPARE(left->issued, right->issued)
           : left->group != right->group ? COMPARE(left->group, right->group)
           : left->peer != right->peer   ? COMPARE(left->peer, right->peer)
                                         : COMPARE(left->flags, right->flags);
}

static struct p2p_batch sum_up(struct call *const *parts, size_t count, int own_rank)
{
    struct p2p_batch batch = {.whole = **parts};
    batch.whole.bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct call *part = parts[i];
        bool is_new_peer = i == 0 || part->peer < 0 || part->peer != parts[i - 1]->peer;
        bool is_new = is_new_peer || part->flags != parts[i - 1]->flags;
        batch.peers += is_new_peer && part->peer != own_rank;
        batch.sends += is_new && part->flags & CALL_SENDS;
        batch.receives += is_new && part->flags & CALL_RECEIVES;
        batch.has_self |= part->peer == own_rank;
        batch.has_empty_part |= part->bytes == 0;
        batch.whole.start = min64(batch.whole.start, part->start);
        batch.whole.end = max64(batch.whole.end, part->end);
        if (part->flags & CALL_SENDS && batch.whole.bytes != UNKNOWN &&
            (part->bytes == UNKNOWN ||
             __builtin_add_overflow(batch.whole.bytes, part->bytes, &batch.whole.bytes)))
            batch.whole.bytes = UNKNOWN;
    }
    return batch;
}

/* The rank itself must be among the peers. Otherwise it may be a stage between two neighbours, or
 * a hub whose peers exchange with it alone. */
static bool is_all_to_all(const struct p2p_batch *batch, int size)
{
    return size > 1 && batch->has_self && batch->sends == size && batch->receives == size;
}

static void resolve(struct rank_summary *summary, struct call *const *parts, size_t count)
{
    struct p2p_batch batch = sum_up(parts, count, summary->rank);
    bool is_collective = is_all_to_all(&batch, summary->groups.items[batch.whole.group].size);
    for (size_t i = 0; i < count; i++) {
        parts[i]->flags |= batch.peers > 1 ? CALL_SHARES_KERNEL : 0;
        parts[i]->op = is_collective ? OP_ALLTOALL : parts[i]->op;
    }
    if (!is_collective)
        return;
    batch.whole.op = OP_ALLTOALL;
    batch.whole.root = -1;
    batch.whole.flags = (batch.whole.flags & ~(unsigned)(CALL_SENDS | CALL_RECEIVES)) |
                        (batch.has_empty_part ? 0 : CALL_SYNCHRONISES);
    VEC_PUSH(summary->calls, batch.whole);
}

void p2p_groups_resolve(struct rank_summary *summary)
{
    VEC(struct call *) parts = {0};
    size_t known = summary->calls.count;
    VEC_EACH (call, summary->p2p)
        if (summary->groups.items[call->group].on_device)
            VEC_PUSH(parts, call);
    VEC_SORT(parts, by_batch_and_peer);
    for (size_t begin = 0, end = 0; begin < parts.count; begin = end) {
        const struct call *first = parts.items[begin];
        while (end < parts.count && parts.items[end]->issued == first->issued &&
               parts.items[end]->group == first->group)
            end++;
        resolve(summary, parts.items + begin, end - begin);
    }
    VEC_FREE(parts);
    VEC_KEEP(call, summary->p2p, call->op == OP_SEND_RECV);
    if (summary->calls.count > known)
        calls_sort(&summary->calls);
}
