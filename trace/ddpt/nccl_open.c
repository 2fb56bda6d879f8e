#include "trace/ddpt/nccl_open.h"

#include "trace/ddpt/copies.h"

/* An idle GPU says so each second. */
#define RECENTLY_IDLE (3 * SECOND)

struct nccl_route {
    int64_t count;
    struct open_call last_closed; /* its flags are 0 if there is none */
};

struct open_call nccl_open_call(const struct nccl_op *op, const struct call *call)
{
    bool is_message = call->op == OP_SEND_RECV;
    return (struct open_call){
        call->group,
        call->sequence,
        call->bytes,
        call->sequence,
        is_message ? op->issued : op->enqueued,
        UNKNOWN,
        is_message ? -1 : call->root,
        call->op,
        op->time.is_presumed ? PROGRESS_UNFINISHED : op->time.progress,
        .by_channels = op->by_channels,
        .flags = is_message ? CALL_NAMES_PEER | (call->flags & (CALL_SENDS | CALL_RECEIVES)) : 0,
        .peer = is_message ? call->peer : -1,
        .tag = -1,
        .in_graph = op->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH};
}

void nccl_routes_add(struct nccl_routes *routes, struct rank_summary *summary,
                     struct open_call call, bool is_open)
{
    const int64_t key[] = {(int64_t)call.group, call.peer, call.flags};
    size_t index = names_intern(&routes->keys, (struct text){(const char *)key, sizeof key});
    if (index == routes->list.count)
        VEC_PUSH(routes->list, (struct nccl_route){0});
    struct nccl_route *route = &routes->list.items[index];
    call.sequence = route->count++;
    if (is_open)
        VEC_PUSH(summary->final.open_calls, call);
    else
        route->last_closed = call;
}

void nccl_routes_finish(const struct nccl_routes *routes, struct rank_summary *summary)
{
    VEC_EACH (route, routes->list) {
        struct open_call last = route->last_closed;
        last.progress = PROGRESS_FINISHED;
        if (last.flags)
            VEC_PUSH(summary->final.open_calls, last);
    }
}

struct nccl_routes nccl_routes_copy(const struct nccl_routes *routes)
{
    return (struct nccl_routes){copy_names(&routes->keys), VEC_COPY(routes->list)};
}

void nccl_routes_free(struct nccl_routes *routes)
{
    names_free(&routes->keys);
    VEC_FREE(routes->list);
}

static size_t add_twin(struct rank_summary *summary, size_t index, bool is_seen)
{
    struct group twin = summary->groups.items[index];
    twin.name = xformat("graph replays of %s", twin.name);
    twin.members = (int_vec){0};
    twin.miscounted = false;
    twin.last_order = is_seen ? -1 : UNKNOWN;
    twin.last_entry = summary->final.time;
    return VEC_PUSH(summary->groups, twin);
}

void nccl_replays_add(struct rank_calls *calls, const struct nccl_join *join,
                      const index_vec *in_graphs, const open_call_vec *replay)
{
    struct rank_summary *summary = calls->events->summary;
    struct final_state *final = &summary->final;
    size_t *twins = xcalloc(summary->groups.count, sizeof *twins);
    /* Otherwise CUPTI may be holding back a kernel that hangs. */
    bool is_idle = final->time - calls->gpu_idle_at < RECENTLY_IDLE ||
                   (final->exited_cleanly && join->past.kernel_count);
    bool is_seen = join->stuck.count || (is_idle && !join->has_unfinished_replay);
    VEC_EACH (group, *in_graphs)
        twins[*group] = add_twin(summary, *group, is_seen);
    VEC_EACH (call, *replay) {
        if (call->op != OP_SEND_RECV) {
            call->group = twins[call->group];
            call->order = ++summary->groups.items[call->group].last_order;
        }
        if (call->progress != PROGRESS_FINISHED)
            VEC_PUSH(final->open_calls, *call);
    }
    free(twins);
}
