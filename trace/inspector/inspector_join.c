/* A duration comes from the GPU's timer, but an end only from when a thread on the host noticed it.
 * The members of a collective end together, so with one end for all, the shortest call is that of
 * the last to arrive. */
#include "trace/inspector/inspector_run.h"

#define OFFSET_ROUNDS 4 /* each carries a host's clock one communicator further */

struct member {
    struct call *call;
    unsigned comm, host;
};

struct joined {
    struct member *members;
    size_t count;
    int64_t end;
    bool spans_hosts;
};

struct joining {
    VEC(struct member) members;
    VEC(struct joined) collectives;
    struct names comms, hosts;
    int64_t *offsets; /* by host: how far its clock is ahead */
    int64_vec scratch;
};

static int by_collective(const void *a, const void *b)
{
    const struct member *left = a, *right = b;
    return left->comm != right->comm ? COMPARE(left->comm, right->comm)
                                     : COMPARE(left->call->sequence, right->call->sequence);
}

static unsigned host_of(struct joining *joining, const struct rank_summary *summary)
{
    return (unsigned)names_intern(&joining->hosts,
                                  (struct text){summary->host, strcspn(summary->host, ",")});
}

static void find_collectives(struct joining *joining, summary_vec *ranks)
{
    VEC_EACH (summary, *ranks) {
        unsigned host = host_of(joining, summary);
        joining->scratch.count = 0;
        VEC_EACH (group, summary->groups)
            VEC_PUSH(joining->scratch,
                     (int64_t)names_intern(&joining->comms, text_of(group->name)));
        VEC_EACH (call, summary->calls)
            VEC_PUSH(joining->members,
                     (struct member){call, (unsigned)joining->scratch.items[call->group], host});
    }
    VEC_SORT(joining->members, by_collective);
    VEC_EACH (member, joining->members) {
        if (member == joining->members.items || by_collective(member - 1, member) != 0)
            VEC_PUSH(joining->collectives, (struct joined){.members = member});
        struct joined *joined = &VEC_LAST(joining->collectives);
        joined->count++;
        joined->spans_hosts |= member->host != joined->members->host;
    }
}

static void find_ends(struct joining *joining)
{
    VEC_EACH (joined, joining->collectives) {
        joining->scratch.count = 0;
        for (const struct member *at = joined->members; at < joined->members + joined->count; at++)
            VEC_PUSH(joining->scratch, at->call->end - joining->offsets[at->host]);
        joined->end = lower_median64(joining->scratch.items, joining->scratch.count);
    }
}

/* Without this, a collective within a host and one across hosts would be on different clocks. */
static void fit_offsets(struct joining *joining)
{
    size_t hosts = names_count(&joining->hosts);
    int64_vec *leads = xcalloc(hosts, sizeof *leads);
    VEC_EACH (joined, joining->collectives)
        for (const struct member *at = joined->members; at < joined->members + joined->count; at++)
            if (joined->spans_hosts && at->call->flags & CALL_SYNCHRONISES)
                VEC_PUSH(leads[at->host], at->call->end - joined->end);
    for (size_t host = 0; host < hosts; host++) {
        if (leads[host].count)
            joining->offsets[host] = median64(leads[host].items, leads[host].count);
        VEC_FREE(leads[host]);
    }
    free(leads);
}

static int by_comm_and_end(const void *a, const void *b)
{
    const struct joined *left = a, *right = b;
    return left->members->comm != right->members->comm
               ? COMPARE(left->members->comm, right->members->comm)
               : COMPARE(left->end, right->end);
}

/* A communicator runs one call at a time, so an end that is only a bound lies before the next
 * start. */
static void keep_in_turn(struct joining *joining)
{
    for (size_t i = joining->collectives.count; i-- > 1;) {
        struct joined *later = &joining->collectives.items[i], *earlier = later - 1;
        if (earlier->members->comm != later->members->comm ||
            !(earlier->members->call->flags & CALL_END_IS_BOUND))
            continue;
        for (const struct member *at = later->members; at < later->members + later->count; at++)
            earlier->end =
                min64(earlier->end, max64(later->end - (at->call->end - at->call->start), 0));
    }
}

static void move_call(struct call *call, int64_t end, int64_t offset)
{
    bool knows_issue = call->issued < call->start;
    call->start += end - call->end;
    call->end = end;
    call->issued = knows_issue ? min64(call->issued - offset, call->start) : call->start;
    call->flags &= ~(unsigned)CALL_END_IS_BOUND;
}

static void move_members(const struct joining *joining, const struct joined *joined)
{
    for (const struct member *at = joined->members; at < joined->members + joined->count; at++) {
        /* The root of a broadcast can leave early, which only event traces show. */
        bool ends_with_all = at->call->flags & (CALL_SYNCHRONISES | CALL_END_IS_BOUND);
        int64_t offset = joining->offsets[at->host];
        move_call(at->call, ends_with_all ? joined->end : at->call->end - offset, offset);
    }
}

static void move_the_rest(struct joining *joining, struct rank_summary *summary)
{
    int64_t offset = joining->offsets[host_of(joining, summary)];
    call_vec *const lists[] = {&summary->calls, &summary->p2p};
    VEC_EACH (call, summary->p2p)
        move_call(call, call->end - offset, offset);
    summary->window = (struct interval){INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        calls_sort(lists[i]);
        VEC_EACH (call, *lists[i])
            summary->window =
                interval_hull(summary->window, (struct interval){call->issued, call->end});
    }
}

void inspector_join_calls(summary_vec *ranks)
{
    struct joining joining = {0};
    bool moves = !(ranks->items->provides & KEEPS_OWN_TIMES);
    find_collectives(&joining, ranks);
    joining.offsets = xcalloc(names_count(&joining.hosts), sizeof *joining.offsets);
    find_ends(&joining);
    for (int round = 0; round < OFFSET_ROUNDS && names_count(&joining.hosts) > 1; round++) {
        fit_offsets(&joining);
        find_ends(&joining);
    }
    VEC_SORT(joining.collectives, by_comm_and_end);
    keep_in_turn(&joining);
    int64_t sequence = 0;
    VEC_EACH (joined, joining.collectives) {
        bool goes_on =
            joined > joining.collectives.items && joined[-1].members->comm == joined->members->comm;
        sequence = goes_on ? sequence + 1 : 0;
        for (size_t i = 0; i < joined->count; i++)
            joined->members[i].call->sequence = sequence;
        if (moves)
            move_members(&joining, joined);
    }
    VEC_EACH (summary, *ranks) {
        VEC_EACH (call, summary->p2p)
            call->sequence = UNKNOWN;
        if (moves)
            move_the_rest(&joining, summary);
    }
    VEC_FREE(joining.members);
    VEC_FREE(joining.collectives);
    VEC_FREE(joining.scratch);
    names_free(&joining.comms);
    names_free(&joining.hosts);
    free(joining.offsets);
}
