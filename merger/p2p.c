#include "merger/p2p.h"

#include "base/names.h"
#include "merger/infer_peers.h"
#include "merger/nonblocking.h"
#include "merger/open_messages.h"

/* By rank index and group: a number that all members of the group share, or 0 if unknown. */
static size_t **number_groups(const struct job *job)
{
    struct names keys = {0};
    size_t **numbers = xcalloc(job->ranks.count, sizeof *numbers);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        numbers[rank_index] = xcalloc(summary->groups.count, sizeof **numbers);
        for (size_t i = 0;
             (summary->p2p.count || summary->final.open_calls.count) && i < summary->groups.count;
             i++) {
            char *key = comm_key(job, &summary->groups.items[i]);
            numbers[rank_index][i] = key ? 1 + names_intern(&keys, text_of(key)) : 0;
            free(key);
        }
    }
    names_free(&keys);
    return numbers;
}

static void free_groups(const struct job *job, size_t **groups)
{
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        free(groups[rank_index]);
    free(groups);
}

static void add_to_channel(comm_vec *channels, struct names *keys, const struct job *job,
                           int rank_index, const struct call *call, size_t group_number)
{
    int other = job_rank_index(job, call->peer);
    bool sends = call->flags & CALL_SENDS;
    if (other < 0 || other == rank_index || !(call->flags & (CALL_SENDS | CALL_RECEIVES)))
        return;
    const size_t key[] = {sends ? rank_index : other, sends ? other : rank_index, group_number};
    size_t index = names_intern(keys, (struct text){(const char *)key, sizeof key});
    const struct group *group = &job->ranks.items[rank_index].groups.items[call->group];
    if (index == channels->count) {
        struct communicator channel = {.name = group->name,
                                       .is_channel = true,
                                       .sender = key[0] > key[1],
                                       .guess = CALL_PEER_IS_GUESS | CALL_PEER_IS_DOUBTFUL};
        VEC_PUSH(channel.members, (struct member_calls){.rank_index = (int)min64(rank_index, other),
                                                        .group = group});
        VEC_PUSH(channel.members, (struct member_calls){.rank_index = (int)max64(rank_index, other),
                                                        .group = group});
        const char *host = job->ranks.items[rank_index].host,
                   *theirs = job->ranks.items[other].host;
        channel.is_local = !group->on_device && host && theirs && strcmp(host, theirs) == 0;
        VEC_PUSH(*channels, channel);
    }
    channels->items[index].guess &= call->flags;
    VEC_PUSH(channels->items[index].members.items[rank_index > other].calls, call);
}

struct channel {
    const struct member_calls *sends, *receives;
    size_t *partner;      /* by send */
    int64_t slack;        /* UNKNOWN without clocks */
    bool has_exact_order; /* so equal counts mean that no record is missing */
};

static int64_t end_distance(const struct channel *channel, size_t send, size_t receive)
{
    if (send >= channel->sends->calls.count || receive >= channel->receives->calls.count)
        return INT64_MAX;
    const struct call *a = channel->sends->calls.items[send];
    const struct call *b = channel->receives->calls.items[receive];
    return calls_overlap(a, b, 0) < -channel->slack ? INT64_MAX : abs64(a->end - b->end);
}

/* A large message is sent only once the receive is posted, so the two calls overlap. */
static void pair_by_overlap(struct channel *channel)
{
    for (size_t i = 0, j = 0;
         i < channel->sends->calls.count && j < channel->receives->calls.count;) {
        int64_t distance = end_distance(channel, i, j);
        bool is_close = distance <= channel->slack;
        if (distance == INT64_MAX)
            channel->sends->calls.items[i]->end < channel->receives->calls.items[j]->end ? i++
                                                                                         : j++;
        else if (!is_close && end_distance(channel, i + 1, j) <= channel->slack)
            i++;
        else if (!is_close && end_distance(channel, i, j + 1) <= channel->slack)
            j++;
        else
            channel->partner[i++] = j++;
    }
}

static size_t end_of_step(const struct member_calls *member, size_t first)
{
    size_t end = first;
    while (end < member->calls.count &&
           member->calls.items[end]->step == member->calls.items[first]->step)
        end++;
    return end;
}

static bool order_is_credible(const struct channel *channel, size_t send, size_t receive,
                              size_t count)
{
    int64_t balance = 0;
    for (size_t k = 0; channel->slack != UNKNOWN && k < count; k++) {
        size_t partner = channel->partner[send + k];
        if (channel->receives->calls.items[receive + k]->end + channel->slack <
                call_posted(channel->sends->calls.items[send + k]) ||
            (!channel->has_exact_order && partner != UNPAIRED &&
             (partner < receive || partner >= receive + count)))
            return false;
        balance += partner == UNPAIRED || partner == receive + k ? 1 : -1;
    }
    return balance >= 0 || channel->has_exact_order;
}

/* A small message is buffered, so only the order can pair it. That works in steps where no record
 * is lost. */
static void pair_by_order(struct channel *channel)
{
    for (size_t i = 0, j = 0;
         i < channel->sends->calls.count && j < channel->receives->calls.count;) {
        int order =
            COMPARE(channel->sends->calls.items[i]->step, channel->receives->calls.items[j]->step);
        size_t sends = order <= 0 ? end_of_step(channel->sends, i) - i : 0;
        size_t receives = order >= 0 ? end_of_step(channel->receives, j) - j : 0;
        if (sends == receives && order_is_credible(channel, i, j, sends))
            for (size_t k = 0; k < sends; k++)
                channel->partner[i + k] = j + k;
        i += sends;
        j += receives;
    }
}

/* Whether the file holds every call that the rank made. */
static bool is_whole(const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    return summary->integrity == FILE_INTACT && summary->untraced.count == 0 &&
           !final->lacks_start && final->last_loss == UNKNOWN && final->earlier_progress == UNKNOWN;
}

/* In whole recordings the order holds from the first message on. Steps would mislead, as a message
 * may be sent in one and received in the next. A run that was cut short ends with some in flight.
 */
static bool pair_from_start(struct channel *channel, const struct job *job)
{
    const struct rank_summary *sender = &job->ranks.items[channel->sends->rank_index],
                              *receiver = &job->ranks.items[channel->receives->rank_index];
    size_t sends = channel->sends->calls.count, receives = channel->receives->calls.count;
    size_t count = sends < receives ? sends : receives;
    bool has_ended = sender->final.exited_cleanly && receiver->final.exited_cleanly;
    if (!channel->has_exact_order || !job_provides(job, HAS_JOB_START) || !is_whole(sender) ||
        !is_whole(receiver) || !order_is_credible(channel, 0, 0, count) ||
        (sends != receives && has_ended))
        return false;
    for (size_t k = 0; k < count; k++)
        channel->partner[k] = k;
    return true;
}

static void pair_without_numbers(struct channel *channel, const struct job *job, bool has_clocks)
{
    if (channel->slack != UNKNOWN)
        pair_by_overlap(channel);
    if ((channel->slack != UNKNOWN || !has_clocks) && !pair_from_start(channel, job))
        pair_by_order(channel);
    for (size_t i = 0, next = 0; i < channel->sends->calls.count; i++) {
        if (channel->partner[i] != UNPAIRED && channel->partner[i] >= next)
            next = channel->partner[i] + 1;
        else
            channel->partner[i] = UNPAIRED;
    }
}

/* Ascending. Empty unless every call has one. */
static int64_vec numbers_of(const struct member_calls *member)
{
    int64_vec numbers = {0};
    VEC_EACH (call, member->calls)
        if ((*call)->flags & CALL_NAMES_PEER && (*call)->sequence != UNKNOWN)
            VEC_PUSH(numbers, (*call)->sequence);
    numbers.count = numbers.count == member->calls.count ? numbers.count : 0;
    sort64(numbers.items, numbers.count);
    return numbers;
}

/* Each rank counts the messages of a route and tag, also those that it does not record. Receives
 * are counted as they end but match in the order of posting, so their numbers are dealt out anew.
 */
static bool pair_by_numbers(struct channel *channel)
{
    int64_vec sent = numbers_of(channel->sends), received = numbers_of(channel->receives);
    bool are_known = sent.count && received.count;
    for (size_t i = 0, j = 0; i < sent.count && j < received.count;) {
        int order = COMPARE(sent.items[i], received.items[j]);
        if (order == 0 && order_is_credible(channel, i, j, 1))
            channel->partner[i] = j;
        i += order <= 0;
        j += order >= 0;
    }
    VEC_FREE(sent);
    VEC_FREE(received);
    return are_known;
}

static int by_tag_and_posting(const void *a, const void *b)
{
    const struct call *left = *(const struct call *const *)a,
                      *right = *(const struct call *const *)b;
    return left->tag != right->tag ? COMPARE(left->tag, right->tag)
           : call_posted(left) != call_posted(right)
               ? COMPARE(call_posted(left), call_posted(right))
           : left->flags & right->flags & CALL_NAMES_PEER && left->sequence != right->sequence
               ? COMPARE(left->sequence, right->sequence)
               : COMPARE(left, right);
}

/* Takes the calls with that tag off the front of `rest`. The result borrows them. */
static struct member_calls take_tag(struct member_calls *rest, int tag)
{
    struct member_calls part = *rest;
    part.calls.count = VEC_PARTITION(call, rest->calls, (*call)->tag <= tag);
    rest->calls.items += part.calls.count;
    rest->calls.count -= part.calls.count;
    return part;
}

static int by_first_member(const void *a, const void *b)
{
    return COMPARE(((const struct collective *)a)->calls[0],
                   ((const struct collective *)b)->calls[0]);
}

/* Messages overtake each other only if their tags differ, so each tag is paired by itself. */
static void match_channel(struct matching *p2p, struct communicator *comm,
                          const struct rank_clock *clocks, const struct job *job)
{
    VEC_EACH (member, comm->members)
        VEC_SORT(member->calls, by_tag_and_posting);
    struct member_calls all_sends = comm->members.items[comm->sender];
    struct member_calls all_receives = comm->members.items[!comm->sender];
    int from = all_sends.rank_index, to = all_receives.rank_index;
    int64_t slack = clocks && clocks[from].reference == clocks[to].reference
                        ? p2p_slack_between(clocks, from, to, all_sends.group)
                        : UNKNOWN;
    size_t first = p2p->collectives.count;
    while (all_sends.calls.count && all_receives.calls.count) {
        int tag = (int)min64(all_sends.calls.items[0]->tag, all_receives.calls.items[0]->tag);
        struct member_calls sends = take_tag(&all_sends, tag);
        struct member_calls receives = take_tag(&all_receives, tag);
        struct channel channel = {&sends, &receives, pairing_empty(&sends).partner, slack,
                                  job_provides(job, HAS_EXACT_P2P_ORDER)};
        if ((clocks && slack == UNKNOWN) || !pair_by_numbers(&channel))
            pair_without_numbers(&channel, job, clocks);
        for (size_t i = 0; i < sends.calls.count; i++) {
            if (channel.partner[i] == UNPAIRED)
                continue;
            const struct call **calls = xcalloc(2, sizeof *calls);
            calls[comm->sender] = sends.calls.items[i];
            calls[!comm->sender] = receives.calls.items[channel.partner[i]];
            matching_add(p2p, comm, calls);
        }
        free(channel.partner);
    }
    if (p2p->collectives.count > first)
        sort_array(p2p->collectives.items + first, p2p->collectives.count - first,
                   sizeof *p2p->collectives.items, by_first_member);
}

static void pair_all(struct matching *p2p, const struct job *job, const struct rank_clock *clocks,
                     size_t *const *groups)
{
    *p2p = (struct matching){0};
    struct names keys = {0};
    for (int rank_index = 0; rank_index < (int)job->ranks.count; rank_index++)
        VEC_EACH (call, job->ranks.items[rank_index].p2p)
            add_to_channel(&p2p->comms, &keys, job, rank_index, call,
                           groups[rank_index][call->group]);
    VEC_EACH (comm, p2p->comms)
        match_channel(p2p, comm, clocks, job);
    names_free(&keys);
}

void p2p_find(struct matching *p2p, struct job *job, const struct rank_clock *clocks)
{
    size_t **groups = number_groups(job);
    if (clocks)
        infer_peers_fill(job, clocks, groups);
    pair_all(p2p, job, clocks, groups);
    if (clocks && nonblocking_place(job, p2p)) {
        matching_free(p2p);
        pair_all(p2p, job, clocks, groups);
    }
    free_groups(job, groups);
}

void p2p_settle_open(struct job *job)
{
    size_t **groups = number_groups(job);
    open_messages_settle(job, groups);
    free_groups(job, groups);
}
