#include "analysis/steps/peers.h"

#define MUCH_TIME 0.05
#define SAMPLE_SIZE 15

/* Against its compute, since the window also holds start-up, and steps that were not sampled. */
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

/* Returns the exchange after those of one kernel. `is_shift`: it sends to some ranks and receives
 * from others, as all members of a ring do alike. */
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

/* How often the rank computes from one exchange to the next with no collective of the whole job
 * between. A stage does so in every step; a rank that now and then reports to another does not. */
static size_t count_relays(const struct job *job, const struct rank_summary *summary)
{
    size_t relays = 0, next = 0;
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
        relays +=
            last && intervals_uncovered(&summary->compute, between) < between.end - between.start;
        last = call;
    }
    return relays;
}

static bool is_pipeline(const struct job *job)
{
    bool takes_time = false, relays = false;
    interval_set in_exchanges = {0};
    VEC_EACH (summary, job->ranks) {
        in_exchanges.count = 0;
        VEC_EACH (call, summary->p2p)
            intervals_add(&in_exchanges, call->start, call->end);
        takes_time |= takes_much_time(summary, &in_exchanges);
        relays |= 2 * count_relays(job, summary) > count_sampled_steps(summary);
    }
    VEC_FREE(in_exchanges);
    return takes_time && relays;
}

static int leader_of(int *leaders, int rank_index)
{
    while (leaders[rank_index] != rank_index)
        rank_index = leaders[rank_index] = leaders[leaders[rank_index]];
    return rank_index;
}

static void unite(int *leaders, const struct communicator *comm)
{
    VEC_EACH (lane, comm->members) {
        int a = leader_of(leaders, comm->members.items->rank_index),
            b = leader_of(leaders, lane->rank_index);
        leaders[max64(a, b)] = (int)min64(a, b);
    }
}

/* The first stage sends before it receives, and the last does not. They can share a group for
 * tied weights without being neighbours. */
static bool leads_the_way(const struct rank_summary *summary)
{
    int64_t balance = 0;
    VEC_EACH (call, summary->p2p) {
        bool opens_step = call == summary->p2p.items || call->step != call[-1].step;
        if (opens_step)
            balance += call->flags & CALL_SENDS ? 1 : -1;
    }
    return balance > 0;
}

static int compare_lane(const void *rank_index, const void *lane)
{
    return COMPARE(*(const int *)rank_index, ((const struct member_calls *)lane)->rank_index);
}

static bool is_within_a_stage(const struct communicator *comm, const int_vec *neighbours,
                              const bool *leads)
{
    VEC_EACH (lane, comm->members) {
        if (leads[lane->rank_index] != leads[comm->members.items->rank_index])
            return false;
        VEC_EACH (other, neighbours[lane->rank_index])
            if (bsearch(other, comm->members.items, comm->members.count, sizeof *lane,
                        compare_lane))
                return false;
    }
    return true;
}

static void unite_stages(int *leaders, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    int_vec *neighbours = xcalloc(job->ranks.count, sizeof *neighbours);
    bool *leads = xcalloc(job->ranks.count, sizeof *leads);
    VEC_EACH (channel, alignment->p2p.comms)
        VEC_PUSH(neighbours[channel->members.items[0].rank_index],
                 channel->members.items[1].rank_index);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        leads[rank_index] = leads_the_way(&job->ranks.items[rank_index]);
    VEC_EACH (comm, alignment->matching.comms)
        if (is_within_a_stage(comm, neighbours, leads))
            unite(leaders, comm);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        VEC_FREE(neighbours[rank_index]);
    free(neighbours);
    free(leads);
}

static void unite_all(int *leaders, const struct matching *matching)
{
    const struct communicator *last = NULL;
    VEC_EACH (collective, matching->collectives) {
        if (collective->comm != last)
            unite(leaders, collective->comm);
        last = collective->comm;
    }
}

static struct circles find_circles(const struct alignment *alignment, bool by_stage)
{
    int count = (int)alignment->job->ranks.count;
    int *leaders = xcalloc(count, sizeof *leaders);
    struct circles circles = {.of_rank = xcalloc(count, sizeof(int))};
    VEC_RESERVE(circles.members, count);
    for (int rank_index = 0; rank_index < count; rank_index++)
        leaders[rank_index] = rank_index;
    if (by_stage) {
        unite_stages(leaders, alignment);
    } else {
        unite_all(leaders, &alignment->matching);
        unite_all(leaders, &alignment->p2p);
    }
    for (int rank_index = 0; rank_index < count; rank_index++) {
        int leader = leader_of(leaders, rank_index);
        circles.of_rank[rank_index] = leader == rank_index
                                          ? (int)VEC_PUSH(circles.members, (int_vec){0})
                                          : circles.of_rank[leader];
        VEC_PUSH(circles.members.items[circles.of_rank[rank_index]], rank_index);
    }
    free(leaders);
    return circles;
}

void peers_find(struct peers *peers, const struct alignment *alignment)
{
    peers->is_pipeline = is_pipeline(alignment->job);
    peers->circles[CIRCLE_OF_STAGE] = find_circles(alignment, peers->is_pipeline);
    peers->circles[CIRCLE_OF_JOB] = find_circles(alignment, false);
}

void peers_free(struct peers *peers)
{
    for (int kind = 0; kind < CIRCLE_KIND_COUNT; kind++) {
        VEC_EACH (members, peers->circles[kind].members)
            VEC_FREE(*members);
        VEC_FREE(peers->circles[kind].members);
        free(peers->circles[kind].of_rank);
    }
}

int_vec peers_sample(const struct peers *peers, enum circle_kind kind, int rank_index,
                     const bool *left_out)
{
    const int_vec *circle = peers_circle(peers, kind, rank_index);
    size_t parts = circle->count < SAMPLE_SIZE + 1 ? circle->count : SAMPLE_SIZE;
    int_vec sample = {0};
    /* The first that may serve from each of equal parts of the circle. */
    for (size_t part = 0; part < parts; part++) {
        for (size_t i = circle->count * part / parts; i < circle->count * (part + 1) / parts; i++) {
            if (circle->items[i] != rank_index && !left_out[circle->items[i]]) {
                VEC_PUSH(sample, circle->items[i]);
                break;
            }
        }
    }
    return sample;
}
