#include "merger/infer_members.h"

#include <math.h>

/* Ends that are this many times further apart than the others' belong to another communicator. */
#define OUTSIDER_FACTOR 5
/* Within one communicator, ends differ this much from noise alone. */
#define ORDINARY_JITTER (60 * MICROSECOND)
/* With this many ranks and sibling groups, trying each against each is slow, and some non-member
 * fits by chance. */
#define LARGE_JOB 32
#define MANY_SIBLINGS 4
#define MIN_TELLING_CHANGES 3
#define MAX_JITTER_RATIO 1.6 /* to the jitter of a known communicator */

static int by_jitter(const void *a, const void *b)
{
    const struct candidate_member *left = a, *right = b;
    return left->jitter != right->jitter ? COMPARE(left->jitter, right->jitter)
                                         : COMPARE(left->member, right->member);
}

/* On one clock, members' calls overlap for longer than their ends lie apart. */
static bool are_inside_together(const struct member_calls *seed, const struct member_calls *member,
                                const struct pairing *pairing)
{
    int64_vec margins = {0};
    for (size_t i = 0; i < seed->calls.count; i++) {
        const struct call *a = seed->calls.items[i];
        const struct call *b =
            pairing->partner[i] == UNPAIRED ? NULL : member->calls.items[pairing->partner[i]];
        if (b)
            VEC_PUSH(margins, calls_overlap(a, b, 0) - abs64(a->end - b->end));
    }
    bool together = median64(margins.items, margins.count) >= -seed->clock_slack;
    VEC_FREE(margins);
    return together;
}

/* Members of an all-to-all each end when their own data has arrived. Other collectives, however
 * few, tell members from outsiders far better. */
static int64_t telling_jitter(const struct member_calls *seed, const struct member_calls *member,
                              const struct pairing *pairing)
{
    int64_vec changes = {0};
    int64_t before = UNKNOWN;
    bool has_alltoall = false;
    for (size_t i = 0; i < seed->calls.count; i++) {
        const struct call *a = seed->calls.items[i];
        const struct call *b =
            pairing->partner[i] == UNPAIRED ? NULL : member->calls.items[pairing->partner[i]];
        has_alltoall |= a->op == OP_ALLTOALL;
        if (!b || a->op == OP_ALLTOALL || !calls_both_synchronise(a, b))
            continue;
        if (before != UNKNOWN)
            VEC_PUSH(changes, b->end - a->end - before);
        before = b->end - a->end;
    }
    int64_t jitter = has_alltoall && changes.count >= MIN_TELLING_CHANGES
                         ? robust_sigma(changes.items, changes.count)
                         : pairing->jitter;
    VEC_FREE(changes);
    return jitter;
}

/* Keeps each other rank's best-fitting group, if enough of its calls pair with the seed's. */
static void consider(candidate_member_vec *candidates, const struct member_calls *seed,
                     struct member_calls *member)
{
    if (member->rank_index == seed->rank_index || member->calls.count == 0 ||
        member->group->size != seed->group->size ||
        member->group->is_from_kernel_names != seed->group->is_from_kernel_names)
        return;
    if (member->group->is_from_kernel_names && strcmp(member->group->name, seed->group->name) != 0)
        return;
    struct pairing pairing = pairing_find(seed, member);
    struct candidate_member candidate = {member, telling_jitter(seed, member, &pairing),
                                         pairing.count};
    bool is_apart = member->group->is_from_kernel_names && seed->clock_slack != UNKNOWN &&
                    !are_inside_together(seed, member, &pairing);
    free(pairing.partner);
    if (is_apart || pairing.count * 3 < member->calls.count ||
        (pairing.count < 2 && member->calls.count > 1))
        return;
    if (candidates->count == 0 || VEC_LAST(*candidates).member->rank_index != member->rank_index)
        VEC_PUSH(*candidates, candidate);
    else if (candidate.pairs > VEC_LAST(*candidates).pairs)
        VEC_LAST(*candidates) = candidate;
}

/* Sibling groups, as in tensor parallelism, make the same calls at nearly the same time. Only how
 * closely the ends agree tells a member from a sibling's member. */
static size_t count_members(const candidate_member_vec *candidates, int size, const struct job *job)
{
    /* Where the ranks make up whole groups, none of this one's members is absent. */
    if (size && job->missing_ranks.count == 0 && (candidates->count + 1) % size == 0)
        return size - 1;
    for (size_t count = 1; count < candidates->count; count++) {
        int64_t inside =
            max64(candidates->items[count - 1].jitter, ORDINARY_JITTER / OUTSIDER_FACTOR);
        bool gap = candidates->items[count].jitter > OUTSIDER_FACTOR * inside;
        bool is_tight = inside <= ORDINARY_JITTER && job->world_size % (int)(count + 1) == 0;
        if ((int)count + 1 == size || (gap && (size || is_tight)))
            return count;
    }
    return candidates->count;
}

/* The mean jitter of the group that the seed would be in at that stride. Infinite unless every
 * member is within ORDINARY_JITTER. */
static double mean_jitter(const struct job *job, const struct member_calls *seed,
                          member_calls_vec *unplaced, int size, int stride,
                          candidate_member_vec *members)
{
    int rank = job->ranks.items[seed->rank_index].rank,
        first = rank - rank / stride % size * stride;
    double total = 0;
    for (int other = first; other < first + size * stride; other += stride) {
        int rank_index = job_rank_index(job, other);
        size_t known = members->count;
        if (other == rank)
            continue;
        for (size_t at = VEC_PARTITION(member, *unplaced, member->rank_index < rank_index);
             at < unplaced->count && unplaced->items[at].rank_index == rank_index; at++)
            consider(members, seed, &unplaced->items[at]);
        if (members->count == known || VEC_LAST(*members).jitter > ORDINARY_JITTER)
            return INFINITY;
        total += (double)VEC_LAST(*members).jitter;
    }
    return total / (size - 1);
}

/* Frameworks lay their ranks out on a grid, so a group's ranks are evenly spaced. Empty if none
 * fits. */
static candidate_member_vec find_on_grid(const struct job *job, const struct member_calls *seed,
                                         member_calls_vec *unplaced, int size, int64_t usual_jitter)
{
    candidate_member_vec best = {0};
    double least = MAX_JITTER_RATIO * (double)usual_jitter + MICROSECOND;
    for (int stride = 1; stride <= job->world_size / size; stride++) {
        candidate_member_vec members = {0};
        double jitter = job->world_size % (size * stride) == 0
                            ? mean_jitter(job, seed, unplaced, size, stride, &members)
                            : INFINITY;
        if (jitter < least) {
            free(best.items);
            best = members;
            least = jitter;
        } else {
            free(members.items);
        }
    }
    return best;
}

int64_t infer_members_jitter(const candidate_member_vec *candidates)
{
    int64_t total = 0;
    VEC_EACH (candidate, *candidates)
        total += min64(candidate->jitter, SECOND);
    return total / max64((int64_t)candidates->count, 1);
}

candidate_member_vec infer_members_find(const struct job *job, const struct member_calls *seed,
                                        member_calls_vec *unplaced,
                                        const struct communicator *sibling)
{
    int size = seed->group->size;
    bool is_large = job->world_size >= max64(LARGE_JOB, MANY_SIBLINGS * size);
    candidate_member_vec on_grid = {0}, best = {0};
    if (is_large && sibling && sibling->members.count > 1 && size != 1)
        on_grid = find_on_grid(job, seed, unplaced, size ? size : (int)sibling->members.count,
                               sibling->jitter);
    if (on_grid.count || size == 1)
        return on_grid;
    VEC_EACH (member, *unplaced)
        consider(&best, seed, member);
    VEC_SORT(best, by_jitter);
    best.count = count_members(&best, size, job);
    if (is_large && size)
        on_grid = find_on_grid(job, seed, unplaced, size, infer_members_jitter(&best));
    if (on_grid.count == 0)
        return best;
    VEC_FREE(best);
    return on_grid;
}
