#include "analysis/steps/peers.h"

#define MUCH_TIME 0.05
#define SAMPLE_SIZE 15

/* Against its compute, since the window also holds start-up, and steps that were not sampled. */
static bool takes_much_time(const struct digest *digest, const interval_set *communication)
{
    double exposed = (double)intervals_uncovered_sum(&digest->compute, communication);
    return exposed > MUCH_TIME * (exposed + (double)intervals_length(&digest->compute));
}

static size_t count_sampled_steps(const struct digest *digest)
{
    size_t count = 0;
    VEC_EACH (step, digest->steps)
        count +=
            intervals_uncovered(&digest->unsampled, (struct interval){step->start, step->end}) > 0;
    return count;
}

/* Returns the exchange after those of one kernel. `is_shift`: it sends to some ranks and receives
 * from others, as all members of a ring do alike. */
static const struct call *after_kernel(const call_vec *exchanges, const struct call *first,
                                       bool *is_shift)
{
    const unsigned shift = CALL_SHARES_KERNEL | CALL_SENDS | CALL_RECEIVES;
    const struct call *next = first;
    unsigned flags = 0;
    for (; next <= &VEC_LAST(*exchanges) && next->start == first->start; next++)
        flags |= next->flags;
    *is_shift = (flags & shift) == shift;
    return next;
}

/* How often the rank computes from one exchange to the next with no collective of the whole job
 * between. A stage does so in every step; a rank that now and then reports to another does not. */
static size_t count_relays(const struct job *job, const struct digest *digest)
{
    size_t relays = 0, next = 0;
    const struct call *last = NULL, *following = digest->exchanges.items;
    VEC_EACH (call, digest->exchanges) {
        bool is_shift = false;
        if (call < following)
            continue;
        following = after_kernel(&digest->exchanges, call, &is_shift);
        if (is_shift)
            continue;
        for (; next < digest->calls.count && digest->calls.items[next].start < call->start; next++)
            if (digest->groups.items[digest->calls.items[next].group].size == job->world_size)
                last = NULL;
        struct interval between = {last ? last->start : 0, call->end};
        relays +=
            last && intervals_uncovered(&digest->compute, between) < between.end - between.start;
        last = call;
    }
    return relays;
}

static bool is_pipeline(const struct job *job)
{
    bool takes_time = false, relays = false;
    interval_set in_exchanges = {0};
    VEC_EACH (digest, job->ranks) {
        in_exchanges.count = 0;
        VEC_EACH (call, digest->exchanges)
            intervals_add(&in_exchanges, call->start, call->end);
        takes_time |= takes_much_time(digest, &in_exchanges);
        relays |= 2 * count_relays(job, digest) > count_sampled_steps(digest);
    }
    VEC_FREE(in_exchanges);
    return takes_time && relays;
}

static int leader_of(int *leaders, int slot)
{
    while (leaders[slot] != slot)
        slot = leaders[slot] = leaders[leaders[slot]];
    return slot;
}

static void unite(int *leaders, const struct team *team)
{
    VEC_EACH (lane, team->lanes) {
        int a = leader_of(leaders, team->lanes.items->slot), b = leader_of(leaders, lane->slot);
        leaders[max64(a, b)] = (int)min64(a, b);
    }
}

/* The first stage sends before it receives, and the last does not. They can share a group for
 * tied weights without being neighbours. */
static bool leads_the_way(const struct digest *digest)
{
    int64_t balance = 0;
    VEC_EACH (call, digest->exchanges) {
        bool opens_step = call == digest->exchanges.items || call->step != call[-1].step;
        if (opens_step)
            balance += call->flags & CALL_SENDS ? 1 : -1;
    }
    return balance > 0;
}

static int compare_lane(const void *slot, const void *lane)
{
    return COMPARE(*(const int *)slot, ((const struct lane *)lane)->slot);
}

static bool is_within_a_stage(const struct team *team, const int_vec *neighbours, const bool *leads)
{
    VEC_EACH (lane, team->lanes) {
        if (leads[lane->slot] != leads[team->lanes.items->slot])
            return false;
        VEC_EACH (other, neighbours[lane->slot])
            if (bsearch(other, team->lanes.items, team->lanes.count, sizeof *lane, compare_lane))
                return false;
    }
    return true;
}

static void unite_stages(int *leaders, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    int_vec *neighbours = xcalloc(job->ranks.count, sizeof *neighbours);
    bool *leads = xcalloc(job->ranks.count, sizeof *leads);
    VEC_EACH (channel, alignment->exchanges.teams)
        VEC_PUSH(neighbours[channel->lanes.items[0].slot], channel->lanes.items[1].slot);
    for (size_t slot = 0; slot < job->ranks.count; slot++)
        leads[slot] = leads_the_way(&job->ranks.items[slot]);
    VEC_EACH (team, alignment->matching.teams)
        if (is_within_a_stage(team, neighbours, leads))
            unite(leaders, team);
    for (size_t slot = 0; slot < job->ranks.count; slot++)
        VEC_FREE(neighbours[slot]);
    free(neighbours);
    free(leads);
}

static void unite_all(int *leaders, const struct matching *matching)
{
    const struct team *last = NULL;
    VEC_EACH (collective, matching->collectives) {
        if (collective->team != last)
            unite(leaders, collective->team);
        last = collective->team;
    }
}

static struct circles find_circles(const struct alignment *alignment, bool by_stage)
{
    int count = (int)alignment->job->ranks.count;
    int *leaders = xcalloc(count, sizeof *leaders);
    struct circles circles = {.of_slot = xcalloc(count, sizeof(int))};
    VEC_RESERVE(circles.members, count);
    for (int slot = 0; slot < count; slot++)
        leaders[slot] = slot;
    if (by_stage) {
        unite_stages(leaders, alignment);
    } else {
        unite_all(leaders, &alignment->matching);
        unite_all(leaders, &alignment->exchanges);
    }
    for (int slot = 0; slot < count; slot++) {
        int leader = leader_of(leaders, slot);
        circles.of_slot[slot] =
            leader == slot ? (int)VEC_PUSH(circles.members, (int_vec){0}) : circles.of_slot[leader];
        VEC_PUSH(circles.members.items[circles.of_slot[slot]], slot);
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
        free(peers->circles[kind].of_slot);
    }
}

int_vec peers_sample(const struct peers *peers, enum circle_kind kind, int slot,
                     const bool *left_out)
{
    const int_vec *circle = peers_circle(peers, kind, slot);
    size_t parts = circle->count < SAMPLE_SIZE + 1 ? circle->count : SAMPLE_SIZE;
    int_vec sample = {0};
    /* The first that may serve from each of equal parts of the circle. */
    for (size_t part = 0; part < parts; part++) {
        for (size_t i = circle->count * part / parts; i < circle->count * (part + 1) / parts; i++) {
            if (circle->items[i] != slot && !left_out[circle->items[i]]) {
                VEC_PUSH(sample, circle->items[i]);
                break;
            }
        }
    }
    return sample;
}
