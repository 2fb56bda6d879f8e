#include "analysis/steps/peers.h"

#define MUCH_TIME 0.05
/* Messages form one burst if less than this share of the usual work lies between them. */
#define BURST_GAP 0.25
/* Where no steps are marked, a stage has at least this share of bursts that go one way. */
#define ONE_WAY_SHARE 0.125
#define FIRST_MESSAGES 20000 /* which are recorded whole, even in a flood */

/* Measured against compute and not the window, which also holds start-up and unsampled steps. */
static bool takes_much_time(const struct rank_summary *summary, const interval_set *communication)
{
    double exposed = (double)intervals_uncovered_sum(&summary->compute, communication);
    return exposed > MUCH_TIME * (exposed + (double)intervals_length(&summary->compute));
}

static size_t count_sampled_steps(const struct rank_summary *summary)
{
    size_t count = 0;
    VEC_EACH (step, summary->steps)
        count +=
            intervals_uncovered(&summary->unsampled, (struct interval){step->start, step->end}) > 0;
    return count;
}

/* Returns the send or receive after those that share a kernel with `first`. Sets `is_shift` if that
 * kernel both sends and receives, as on every member of a ring. */
static const struct call *after_kernel(const call_vec *p2p, const struct call *first,
                                       bool *is_shift)
{
    const unsigned shift = CALL_SHARES_KERNEL | CALL_SENDS | CALL_RECEIVES;
    const struct call *next = first;
    unsigned flags = 0;
    for (; next <= &VEC_LAST(*p2p) && next->start == first->start; next++)
        flags |= next->flags;
    *is_shift = (flags & shift) == shift;
    return next;
}

/* How often the rank computes between two sends or receives, with no collective of the whole job
 * between. A stage does so in every step; a rank that now and then reports to another does not. */
static size_t count_handovers(const struct job *job, const struct rank_summary *summary)
{
    size_t handovers = 0, next = 0;
    const struct call *last = NULL, *following = summary->p2p.items;
    VEC_EACH (call, summary->p2p) {
        bool is_shift = false;
        if (call < following)
            continue;
        following = after_kernel(&summary->p2p, call, &is_shift);
        if (is_shift)
            continue;
        for (; next < summary->calls.count && summary->calls.items[next].start < call->start;
             next++)
            if (summary->groups.items[summary->calls.items[next].group].size == job->world_size)
                last = NULL;
        struct interval between = {last ? last->start : 0, call->end};
        handovers +=
            last && intervals_uncovered(&summary->compute, between) < between.end - between.start;
        last = call;
    }
    return handovers;
}

static int by_issue(const void *a, const void *b)
{
    return COMPARE(((const struct call *)a)->issued, ((const struct call *)b)->issued);
}

/* The length of the gap in which the middle of all the gaps' time lies. Sorts them. */
static int64_t usual_gap(int64_vec *gaps)
{
    double rest = 0;
    VEC_EACH (gap, *gaps)
        rest += (double)*gap / 2;
    sort64(gaps->items, gaps->count);
    VEC_EACH (gap, *gaps)
        if ((rest -= (double)*gap) <= 0)
            return *gap;
    return 0;
}

/* On the host, a ring or a halo exchange posts sends and receives together, between stretches of
 * work. A pipeline must fill and drain, so some of its bursts only send, or only receive. */
static bool only_exchanges(const struct rank_summary *summary, const interval_set *in_p2p)
{
    call_vec posts = {0};
    VEC_EACH (call, summary->p2p)
        if (call->flags & CALL_NAMES_PEER && posts.count < FIRST_MESSAGES)
            VEC_PUSH(posts, *call);
    VEC_SORT(posts, by_issue);
    int64_vec gaps = {0}, sorted = {0};
    for (size_t i = 1; i < posts.count; i++) {
        struct interval gap = {posts.items[i - 1].issued, posts.items[i].issued};
        VEC_PUSH(gaps, intervals_uncovered(in_p2p, gap));
        VEC_PUSH(sorted, VEC_LAST(gaps));
    }
    double longest_in_burst = BURST_GAP * (double)usual_gap(&sorted);
    size_t bursts = 0, one_way = 0;
    unsigned ways = 0;
    for (size_t i = 0; i < gaps.count; i++) {
        ways |= posts.items[i].flags & (CALL_SENDS | CALL_RECEIVES);
        if ((double)gaps.items[i] <= longest_in_burst)
            continue;
        one_way += bursts++ && ways != (CALL_SENDS | CALL_RECEIVES);
        ways = 0;
    }
    VEC_FREE(posts);
    VEC_FREE(gaps);
    VEC_FREE(sorted);
    return bursts && (summary->steps.count ? 4 * one_way < 3 * summary->steps.count
                                           : (double)one_way < ONE_WAY_SHARE * (double)bursts);
}

static bool is_pipeline(const struct job *job)
{
    bool takes_time = false, hands_over = false;
    interval_set in_p2p = {0};
    VEC_EACH (summary, job->ranks) {
        in_p2p.count = 0;
        VEC_EACH (call, summary->p2p)
            intervals_add(&in_p2p, call->start, call->end);
        takes_time |= takes_much_time(summary, &in_p2p);
        intervals_normalise(&in_p2p);
        hands_over |= 2 * count_handovers(job, summary) > count_sampled_steps(summary) &&
                      !only_exchanges(summary, &in_p2p);
    }
    VEC_FREE(in_p2p);
    return takes_time && hands_over;
}

static int root_of(int *roots, int rank_index)
{
    while (roots[rank_index] != rank_index)
        rank_index = roots[rank_index] = roots[roots[rank_index]];
    return rank_index;
}

static void unite(int *roots, const struct communicator *comm)
{
    VEC_EACH (member, comm->members) {
        int a = root_of(roots, comm->members.items->rank_index),
            b = root_of(roots, member->rank_index);
        roots[max64(a, b)] = (int)min64(a, b);
    }
}

bool peers_sends_first(const struct rank_summary *summary)
{
    int64_t balance = 0;
    VEC_EACH (call, summary->p2p) {
        bool opens_step = call == summary->p2p.items || call->step != call[-1].step;
        if (opens_step)
            balance += call->flags & CALL_SENDS ? 1 : -1;
    }
    return balance > 0;
}

/* Ranks that sends connect are stages of one pipeline, even the first and the last, which can share
 * a group for tied weights. Where a stage has no file, only who sends first tells those two apart.
 */
static bool is_within_a_stage(const struct communicator *comm, const struct job *job,
                              int *pipelines, const bool *is_first_sender)
{
    int64_vec own = {0};
    size_t senders = 0, size = comm->members.count;
    VEC_EACH (member, comm->members) {
        VEC_PUSH(own, root_of(pipelines, member->rank_index));
        senders += is_first_sender[member->rank_index];
    }
    bool are_apart = sort_distinct64(own.items, own.count) == size;
    VEC_FREE(own);
    return are_apart && (job->missing_ranks.count == 0 || senders == 0 || senders == size);
}

static void unite_stages(int *roots, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    int *pipelines =
        memcpy(xcalloc(job->ranks.count, sizeof(int)), roots, job->ranks.count * sizeof(int));
    bool *is_first_sender = xcalloc(job->ranks.count, sizeof *is_first_sender);
    /* A rank that now and then reports to another is not its neighbour. */
    VEC_EACH (channel, alignment->p2p.comms)
        if (2 * channel->members.items->calls.count >
            count_sampled_steps(&job->ranks.items[channel->members.items->rank_index]))
            unite(pipelines, channel);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        is_first_sender[rank_index] = peers_sends_first(&job->ranks.items[rank_index]);
    VEC_EACH (comm, alignment->matching.comms)
        if (is_within_a_stage(comm, job, pipelines, is_first_sender))
            unite(roots, comm);
    free(pipelines);
    free(is_first_sender);
}

static void unite_all(int *roots, const struct matching *matching)
{
    const struct communicator *last = NULL;
    VEC_EACH (collective, matching->collectives) {
        if (collective->comm != last)
            unite(roots, collective->comm);
        last = collective->comm;
    }
}

static struct peer_groups find_groups(const struct alignment *alignment, bool by_stage)
{
    int count = (int)alignment->job->ranks.count;
    int *roots = xcalloc(count, sizeof *roots);
    struct peer_groups groups = {.of_rank = xcalloc(count, sizeof(int))};
    VEC_RESERVE(groups.members, count);
    for (int rank_index = 0; rank_index < count; rank_index++)
        roots[rank_index] = rank_index;
    if (by_stage) {
        unite_stages(roots, alignment);
    } else {
        unite_all(roots, &alignment->matching);
        unite_all(roots, &alignment->p2p);
    }
    for (int rank_index = 0; rank_index < count; rank_index++) {
        int root = root_of(roots, rank_index);
        groups.of_rank[rank_index] =
            root == rank_index ? (int)VEC_PUSH(groups.members, (int_vec){0}) : groups.of_rank[root];
        VEC_PUSH(groups.members.items[groups.of_rank[rank_index]], rank_index);
    }
    free(roots);
    return groups;
}

void peers_find(struct peers *peers, const struct alignment *alignment)
{
    peers->is_pipeline = is_pipeline(alignment->job);
    peers->groups[PEERS_IN_STAGE] = find_groups(alignment, peers->is_pipeline);
    peers->groups[PEERS_IN_JOB] = find_groups(alignment, false);
}

void peers_free(struct peers *peers)
{
    for (int scope = 0; scope < PEER_SCOPE_COUNT; scope++) {
        VEC_EACH (members, peers->groups[scope].members)
            VEC_FREE(*members);
        VEC_FREE(peers->groups[scope].members);
        free(peers->groups[scope].of_rank);
    }
}

int_vec peers_sample(const struct peers *peers, enum peer_scope scope, int rank_index,
                     const bool *left_out)
{
    const int_vec *group = peers_group(peers, scope, rank_index);
    size_t parts = group->count < PEER_SAMPLE_SIZE + 1 ? group->count : PEER_SAMPLE_SIZE;
    int_vec sample = {0};
    /* The first usable rank from each of several equal parts of the group. */
    for (size_t part = 0; part < parts; part++) {
        for (size_t i = group->count * part / parts; i < group->count * (part + 1) / parts; i++) {
            if (group->items[i] != rank_index && !(left_out && left_out[group->items[i]])) {
                VEC_PUSH(sample, group->items[i]);
                break;
            }
        }
    }
    return sample;
}

int_vec peers_baseline(const struct peers *peers, enum peer_scope scope, int rank_index,
                       const bool *left_out)
{
    int_vec sample = peers_sample(peers, scope, rank_index, left_out);
    return sample.count ? sample : peers_sample(peers, scope, rank_index, NULL);
}
