#include "merger/infer_peers.h"

#include "base/names.h"

#define NEIGHBOURS 16
/* A route is usual if it has over a third of the votes of the sender's commonest route. On such a
 * route the two ends may be three times the slack apart. */
#define ROUTE_FACTOR 3
/* A route is doubtful unless this many of its votes, and half of them, had no rival. */
#define MIN_CLEAR_VOTES 3

/* A send or receive whose peer is not known. */
struct peerless_call {
    struct call *call;
    int rank_index;
    size_t group;
    bool has_voted;
};
typedef VEC(struct peerless_call) peerless_call_vec;

static int by_end(const void *a, const void *b)
{
    const struct peerless_call *left = a, *right = b;
    return left->call->end != right->call->end     ? COMPARE(left->call->end, right->call->end)
           : left->rank_index != right->rank_index ? COMPARE(left->rank_index, right->rank_index)
                                                   : COMPARE(left->call, right->call);
}

static bool may_be_partners(const struct peerless_call *a, const struct peerless_call *b)
{
    unsigned ways = CALL_SENDS | CALL_RECEIVES;
    unsigned a_way = a->call->flags & ways, b_way = b->call->flags & ways;
    /* Ranks of one stage act alike at one time, so the time alone is not enough. */
    bool fits = a_way && b_way ? a_way != b_way : a->group != 0;
    return fits && a->rank_index != b->rank_index && a->group == b->group && b->call->peer < 0 &&
           (a->call->bytes == b->call->bytes || a->call->bytes == UNKNOWN ||
            b->call->bytes == UNKNOWN);
}

static bool sends_to(const struct peerless_call *a, const struct peerless_call *b)
{
    unsigned ways = (a->call->flags | b->call->flags) & (CALL_SENDS | CALL_RECEIVES);
    return ways ? a->call->flags & CALL_SENDS || b->call->flags & CALL_RECEIVES
                : a->rank_index < b->rank_index;
}

struct votes {
    int64_t all, clear;
};

struct inference {
    struct job *job;
    const struct rank_clock *clocks;
    peerless_call_vec calls; /* by end */
    struct names routes;
    VEC(struct votes) votes; /* by route, from one rank to another */
    int64_t *most_votes;     /* by the sender's rank index */
};

static struct votes *votes_for(struct inference *inference, const struct peerless_call *a,
                               const struct peerless_call *b)
{
    const int key[] = {sends_to(a, b) ? a->rank_index : b->rank_index,
                       sends_to(a, b) ? b->rank_index : a->rank_index};
    size_t index = names_intern(&inference->routes, (struct text){(const char *)key, sizeof key});
    if (index == inference->votes.count)
        VEC_PUSH(inference->votes, (struct votes){0});
    return &inference->votes.items[index];
}

/* The next call to end that could be its partner. With `has_votes`, only usual routes count. */
static struct peerless_call *find_partner(struct inference *inference, struct peerless_call *a,
                                          bool has_votes)
{
    const struct group *group =
        &inference->job->ranks.items[a->rank_index].groups.items[a->call->group];
    for (struct peerless_call *b = a + 1; b <= &VEC_LAST(inference->calls) && b <= a + NEIGHBOURS;
         b++) {
        int64_t slack = p2p_slack_between(inference->clocks, a->rank_index, b->rank_index, group);
        bool together = has_votes ? calls_overlap(a->call, b->call, 0) >= -slack &&
                                        b->call->end - a->call->end <= ROUTE_FACTOR * slack
                                  : b->call->end - a->call->end <= slack;
        if (together && may_be_partners(a, b) &&
            (!has_votes ||
             ROUTE_FACTOR * votes_for(inference, a, b)->all >
                 inference->most_votes[sends_to(a, b) ? a->rank_index : b->rank_index]))
            return b;
    }
    return NULL;
}

/* Whether a third rank's call fits `call` too, and ends about as close to it as `partner`. */
static bool has_rival(const struct inference *inference, const struct peerless_call *call,
                      const struct peerless_call *partner)
{
    const struct group *group =
        &inference->job->ranks.items[call->rank_index].groups.items[call->call->group];
    int64_t at = call - inference->calls.items;
    for (int64_t i = max64(at - NEIGHBOURS, 0);
         i <= min64(at + NEIGHBOURS, (int64_t)inference->calls.count - 1); i++) {
        const struct peerless_call *other = &inference->calls.items[i];
        if (other->rank_index != partner->rank_index && may_be_partners(call, other) &&
            abs64(other->call->end - call->call->end) <=
                p2p_slack_between(inference->clocks, call->rank_index, other->rank_index, group))
            return true;
    }
    return false;
}

static void set_peers(struct inference *inference, struct peerless_call *a, struct peerless_call *b)
{
    bool a_sends = sends_to(a, b);
    const struct votes *votes = votes_for(inference, a, b);
    bool is_doubtful = votes->clear < MIN_CLEAR_VOTES || 2 * votes->clear < votes->all;
    unsigned guess = CALL_PEER_IS_GUESS | (is_doubtful ? CALL_PEER_IS_DOUBTFUL : 0);
    a->call->peer = inference->job->ranks.items[b->rank_index].rank;
    b->call->peer = inference->job->ranks.items[a->rank_index].rank;
    a->call->flags |= guess | (a_sends ? CALL_SENDS : CALL_RECEIVES);
    b->call->flags |= guess | (a_sends ? CALL_RECEIVES : CALL_SENDS);
}

/* A send and its receive end together. Other calls do so by chance, but not repeatedly. So a first
 * pass votes for routes, and a second pairs calls on the usual ones. */
void infer_peers_fill(struct job *job, const struct rank_clock *clocks, size_t **groups)
{
    struct inference inference = {job, clocks,
                                  .most_votes = xcalloc(job->ranks.count, sizeof(int64_t))};
    for (int rank_index = 0; rank_index < (int)job->ranks.count; rank_index++)
        VEC_EACH (call, job->ranks.items[rank_index].p2p)
            if (call->peer < 0 && !(call->flags & CALL_NAMES_PEER) &&
                clocks[rank_index].reference == 0)
                VEC_PUSH(inference.calls,
                         (struct peerless_call){call, rank_index,
                                                .group = groups[rank_index][call->group]});
    VEC_SORT(inference.calls, by_end);
    VEC_EACH (a, inference.calls) {
        struct peerless_call *b = a->has_voted ? NULL : find_partner(&inference, a, false);
        if (!b)
            continue;
        int64_t *most = &inference.most_votes[sends_to(a, b) ? a->rank_index : b->rank_index];
        struct votes *votes = votes_for(&inference, a, b);
        *most = max64(*most, ++votes->all);
        votes->clear += !has_rival(&inference, a, b) && !has_rival(&inference, b, a);
        b->has_voted = true;
    }
    VEC_EACH (a, inference.calls) {
        struct peerless_call *b = a->call->peer < 0 ? find_partner(&inference, a, true) : NULL;
        if (b)
            set_peers(&inference, a, b);
    }
    VEC_FREE(inference.calls);
    VEC_FREE(inference.votes);
    names_free(&inference.routes);
    free(inference.most_votes);
}
