/* Finds the sends and receives that ranks are stuck in. */
#include "analysis/hang/snapshot.h"
#include "base/names.h"

#define ANY (-1)
/* Of one rank. In an exchange with more peers than this, a few tell as much as all. */
#define MAX_STUCK_ROUTES 64
#define MAX_STRAY_SENDS 64

struct route {
    uint64_t group;
    int64_t sender, receiver, tag; /* the sender and the tag may be ANY */
};

/* The first open send and receive on a route. Each rank is NULL if there is none. */
struct route_ends {
    struct end {
        const struct rank_summary *rank;
        const struct open_call *call;
    } send, receive;
    bool is_examined;
};

/* The ranks that wait for any member of one group. They share a stuck call, as each would
 * otherwise list all the others. */
struct listeners {
    VEC(struct hang_member) members;
};

struct messages {
    struct stuck_search *search;
    struct names route_keys, group_keys;
    VEC(struct route_ends) routes;
    VEC(struct listeners) listeners;
};

static bool is_receive(const struct open_call *call)
{
    return call->flags & CALL_RECEIVES;
}

static bool names_peer(const struct open_call *call)
{
    return call->op == OP_SEND_RECV && (call->flags & CALL_NAMES_PEER) &&
           call->progress != PROGRESS_FINISHED;
}

/* Groups with different members may share a name. A route's ends tell most of those apart. */
static uint64_t key_of(const struct rank_summary *summary, size_t index)
{
    const struct group *group = &summary->groups.items[index];
    return text_hash(text_of(group->named ? group->name : ""), (uint64_t)group->size);
}

static struct route route_of(const struct rank_summary *summary, const struct open_call *call)
{
    return (struct route){key_of(summary, call->group),
                          is_receive(call) ? call->peer : summary->rank,
                          is_receive(call) ? summary->rank : call->peer, call->tag};
}

static struct route_ends *ends_of(struct messages *messages, struct route route)
{
    size_t index =
        names_intern(&messages->route_keys, (struct text){(const char *)&route, sizeof route});
    if (index >= messages->routes.count)
        index = VEC_PUSH(messages->routes, (struct route_ends){0});
    return &messages->routes.items[index];
}

/* The routes that a receive could name to get this send: 0 is its own. */
#define WILDCARDS 4
static struct route with_wildcards(struct route route, unsigned which)
{
    route.sender = which & 1 ? ANY : route.sender;
    route.tag = which & 2 ? ANY : route.tag;
    return route;
}

static void list_ends(struct messages *messages, const struct rank_summary *summary)
{
    VEC_EACH (call, summary->final.open_calls) {
        for (unsigned i = 0; names_peer(call) && i < (is_receive(call) ? 1 : WILDCARDS); i++) {
            struct route_ends *ends = ends_of(messages, with_wildcards(route_of(summary, call), i));
            struct end *end = is_receive(call) ? &ends->receive : &ends->send;
            if (!end->rank)
                *end = (struct end){summary, call};
        }
    }
}

static struct end counterpart_of(struct messages *messages, struct route route, bool of_receive)
{
    struct end found = of_receive ? ends_of(messages, route)->send : (struct end){0};
    for (unsigned i = 0; !of_receive && !found.rank && i < WILDCARDS; i++)
        found = ends_of(messages, with_wildcards(route, i))->receive;
    return found;
}

static struct stuck_call message_of(const struct hang_member *waiter)
{
    struct stuck_call stuck = stuck_call_empty(STUCK_MESSAGE);
    stuck.group = &waiter->summary->groups.items[waiter->call->group];
    stuck.op = OP_SEND_RECV;
    stuck.bytes = waiter->bytes;
    return stuck;
}

static void add_listener(struct messages *messages, const struct hang_member *waiter)
{
    const struct group *group = &waiter->summary->groups.items[waiter->call->group];
    char *key = comm_key(messages->search->job, group);
    size_t index = names_intern(&messages->group_keys, text_of(key ? key : ""));
    if (index >= messages->listeners.count)
        index = VEC_PUSH(messages->listeners, (struct listeners){0});
    struct listeners *listeners = &messages->listeners.items[index];
    if (listeners->members.count == 0 || VEC_LAST(listeners->members).rank != waiter->rank)
        VEC_PUSH(listeners->members, *waiter);
    free(key);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct hang_member *)a)->rank, ((const struct hang_member *)b)->rank);
}

static void offer(struct stuck_search *search, struct stuck_call *stuck)
{
    VEC_SORT(stuck->members, by_rank);
    stuck_call_mark_too_late(stuck);
    /* What was only enqueued on both sides may have finished unseen. */
    if (job_provides(search->job, IS_SNAPSHOT) ? snapshot_is_blocked(search, stuck)
                                               : stuck_call_count(stuck, member_is_inside) ||
                                                     stuck_call_count(stuck, member_is_absent))
        stuck_call_measure(stuck, search->still_runs);
    stuck_search_offer(search, stuck);
}

static void examine(struct messages *messages, const struct hang_member *waiter)
{
    const struct open_call *call = waiter->call;
    struct stuck_call stuck = message_of(waiter);
    struct end other = {0};
    if (names_peer(call)) {
        struct route route = route_of(waiter->summary, call);
        other = counterpart_of(messages, route, is_receive(call));
        struct route_ends *ends = ends_of(messages, route);
        if (ends->is_examined)
            return;
        ends->is_examined = true;
    }
    if (!other.rank && call->peer < 0 && names_peer(call) && is_receive(call) &&
        !stuck.group->on_device) {
        add_listener(messages, waiter);
        return;
    }
    VEC_PUSH(stuck.members, *waiter);
    if (other.rank && other.rank != waiter->summary)
        VEC_PUSH(stuck.members, member_inside(other.rank, other.call));
    else if (!names_peer(call) || call->peer < 0 || call->peer >= MAX_RANKS)
        stuck.unidentified = 1;
    else if (call->peer != waiter->rank)
        VEC_PUSH(stuck.members, member_outside(messages->search->job, call->peer, call->entered,
                                               waiter->summary->final.time));
    offer(messages->search, &stuck);
}

/* A send that shares a wait with a receive may have been buffered, so receives come first. A
 * snapshot gives each its own state. */
static void examine_rank(struct messages *messages, const struct rank_summary *summary)
{
    size_t before = messages->search->found.count;
    bool receives = false;
    for (int sends = 0; sends < 2 && !receives; sends++) {
        VEC_EACH (call, summary->final.open_calls) {
            if (call->op != OP_SEND_RECV || call->progress == PROGRESS_FINISHED ||
                is_receive(call) == sends ||
                messages->search->found.count - before >= MAX_STUCK_ROUTES)
                continue;
            struct hang_member waiter = member_inside(summary, call);
            if (!member_is_waiting(&waiter) || waiter.only_posted)
                continue;
            receives |= is_receive(call) && !rank_is_snapshot(summary);
            examine(messages, &waiter);
        }
    }
}

static void examine_listeners(struct stuck_search *search, const struct listeners *listeners)
{
    const struct hang_member *first = listeners->members.items;
    struct stuck_call stuck = message_of(first);
    const int_vec *members = &stuck.group->members;
    bool is_world = stuck.group->size == search->job->world_size;
    stuck.needs_any = true;
    VEC_EACH (listener, listeners->members)
        VEC_PUSH(stuck.members, *listener);
    for (size_t i = 0; i < (is_world ? (size_t)stuck.group->size : members->count); i++) {
        struct hang_member member =
            member_outside(search->job, is_world ? (int)i : members->items[i], first->entered,
                           first->summary->final.time);
        if (!bsearch(&member, first, listeners->members.count, sizeof member, by_rank))
            VEC_PUSH(stuck.members, member);
    }
    stuck.unidentified = !is_world && members->count == 0;
    offer(search, &stuck);
}

void stuck_messages_find(struct stuck_search *search)
{
    struct messages messages = {.search = search};
    VEC_EACH (summary, search->job->ranks)
        list_ends(&messages, summary);
    VEC_EACH (summary, search->job->ranks)
        examine_rank(&messages, summary);
    VEC_EACH (listeners, messages.listeners) {
        examine_listeners(search, listeners);
        VEC_FREE(listeners->members);
    }
    VEC_FREE(messages.listeners);
    VEC_FREE(messages.routes);
    names_free(&messages.route_keys);
    names_free(&messages.group_keys);
}

/* Whether the receiver has got that send, has asked for it, or could have done so unrecorded. */
static bool may_be_received(const struct rank_summary *sender, const struct call *send,
                            const struct rank_summary *receiver)
{
    const struct final_state *final = &receiver->final;
    uint64_t group = key_of(sender, send->group);
    if (max64(max64(final->last_loss, final->last_pause), final->earlier_progress) >= send->issued)
        return true;
    VEC_EACH (call, final->open_calls)
        if (names_peer(call) && is_receive(call) && key_of(receiver, call->group) == group &&
            (call->peer == ANY || call->peer == sender->rank) &&
            (call->tag == ANY || call->tag == send->tag))
            return true;
    VEC_EACH (call, receiver->p2p)
        if (call->flags & CALL_RECEIVES && call->peer == sender->rank && call->tag == send->tag &&
            (call->sequence != UNKNOWN && send->sequence != UNKNOWN
                 ? call->sequence >= send->sequence
                 : call->end >= send->issued - SECOND) &&
            key_of(receiver, call->group) == group)
            return true;
    return false;
}

static int by_issue(const void *a, const void *b)
{
    return COMPARE(((const struct call *)a)->issued, ((const struct call *)b)->issued);
}

/* The last ones that the host has finished, and those that it has only posted. */
static call_vec last_sends(const struct rank_summary *sender, int receiver)
{
    call_vec sends = {0};
    for (size_t i = sender->p2p.count; i-- && sends.count < MAX_STRAY_SENDS;) {
        const struct call *call = &sender->p2p.items[i];
        if (call->flags & CALL_SENDS && call->flags & CALL_NAMES_PEER && call->peer == receiver)
            VEC_PUSH(sends, *call);
    }
    VEC_EACH (call, sender->final.open_calls)
        if (names_peer(call) && !is_receive(call) && call->peer == receiver)
            VEC_PUSH(sends, (struct call){.issued = call->entered,
                                          .bytes = call->bytes,
                                          .sequence = call->sequence,
                                          .group = (unsigned)call->group,
                                          .tag = call->tag});
    VEC_KEEP(send, sends, send->tag >= 0 && !sender->groups.items[send->group].on_device);
    VEC_SORT(sends, by_issue);
    return sends;
}

bool stuck_message_find_stray(const struct stuck_call *stuck, struct stray_send *stray)
{
    if (stuck->kind != STUCK_MESSAGE || stuck->needs_any || stuck->members.count != 2)
        return false;
    const struct hang_member *waiter = stuck_call_waiter(stuck);
    const struct hang_member *peer = &stuck->members.items[waiter == stuck->members.items];
    if (!is_receive(waiter->call) || peer->state != MEMBER_ABSENT)
        return false;
    call_vec sends = last_sends(peer->summary, waiter->rank);
    size_t count = 0;
    for (; count < sends.count && count < MAX_STRAY_SENDS; count++) {
        const struct call *send = &sends.items[sends.count - 1 - count];
        if (may_be_received(peer->summary, send, waiter->summary))
            break;
        bool shares_group =
            key_of(peer->summary, send->group) == key_of(waiter->summary, waiter->call->group);
        *stray = (struct stray_send){
            peer->rank, shares_group ? NULL : &peer->summary->groups.items[send->group], send->tag,
            send->bytes};
    }
    VEC_FREE(sends);
    return count > 0;
}
