#include "merger/infer_members.h"

#include <math.h>

/* Ends that are this many times further apart than the others' belong to another communicator. */
#define STRANGER_FACTOR 5
/* Within one communicator, ends differ this much for no reason worth the name. */
#define ORDINARY_JITTER (60 * MICROSECOND)
/* With this many ranks and sibling groups, trying each against each is slow, and some stranger fits
 * by luck. */
#define LARGE_JOB 32
#define MANY_SIBLINGS 4
#define AS_SHARP 1.6 /* times the jitter of a communicator that is known */

static int by_jitter(const void *a, const void *b)
{
    const struct applicant *left = a, *right = b;
    return left->jitter != right->jitter ? COMPARE(left->jitter, right->jitter)
                                         : COMPARE(left->lane, right->lane);
}

/* On one clock, members are inside together for longer than their ends lie apart. */
static bool are_inside_together(const struct member_calls *founder, const struct member_calls *lane,
                                const struct pairing *pairing)
{
    int64_vec margins = {0};
    for (size_t i = 0; i < founder->calls.count; i++) {
        const struct call *a = founder->calls.items[i];
        const struct call *b =
            pairing->partner[i] == UNPAIRED ? NULL : lane->calls.items[pairing->partner[i]];
        if (b)
            VEC_PUSH(margins, calls_overlap(a, b, 0) - abs64(a->end - b->end));
    }
    bool together = median64(margins.items, margins.count) >= -founder->clock_slack;
    VEC_FREE(margins);
    return together;
}

/* Keeps the best-fitting lane of each other rank, if enough of its calls pair with the founder's.
 */
static void consider(applicant_vec *applicants, const struct member_calls *founder,
                     struct member_calls *lane)
{
    if (lane->rank_index == founder->rank_index || lane->calls.count == 0 ||
        lane->group->size != founder->group->size ||
        lane->group->by_kernels_alone != founder->group->by_kernels_alone)
        return;
    if (lane->group->by_kernels_alone && strcmp(lane->group->name, founder->group->name) != 0)
        return;
    struct pairing pairing = pair_members(founder, lane);
    struct applicant applicant = {lane, pairing.jitter, pairing.count};
    bool is_apart = lane->group->by_kernels_alone && founder->clock_slack != UNKNOWN &&
                    !are_inside_together(founder, lane, &pairing);
    free(pairing.partner);
    if (is_apart || pairing.count * 3 < lane->calls.count ||
        (pairing.count < 2 && lane->calls.count > 1))
        return;
    if (applicants->count == 0 || VEC_LAST(*applicants).lane->rank_index != lane->rank_index)
        VEC_PUSH(*applicants, applicant);
    else if (applicant.pairs > VEC_LAST(*applicants).pairs)
        VEC_LAST(*applicants) = applicant;
}

/* Sibling groups, as in tensor parallelism, make the same calls at nearly the same time. Only how
 * closely the ends agree tells a member from a sibling's member. */
static size_t count_members(const applicant_vec *applicants, int size, int world_size)
{
    for (size_t count = 1; count < applicants->count; count++) {
        int64_t inside =
            max64(applicants->items[count - 1].jitter, ORDINARY_JITTER / STRANGER_FACTOR);
        bool gap = applicants->items[count].jitter > STRANGER_FACTOR * inside;
        bool sharp = inside <= ORDINARY_JITTER && world_size % (int)(count + 1) == 0;
        if ((int)count + 1 == size || (gap && (size || sharp)))
            return count;
    }
    return applicants->count;
}

/* Of the group that the founder would be in at that stride. Infinite unless all are sharp. */
static double mean_jitter(const struct job *job, const struct member_calls *founder,
                          member_calls_vec *unplaced, int size, int stride, applicant_vec *members)
{
    int rank = job->ranks.items[founder->rank_index].rank,
        first = rank - rank / stride % size * stride;
    double total = 0;
    for (int other = first; other < first + size * stride; other += stride) {
        int rank_index = job_rank_index(job, other);
        size_t known = members->count;
        if (other == rank)
            continue;
        for (size_t at = VEC_PARTITION(lane, *unplaced, lane->rank_index < rank_index);
             at < unplaced->count && unplaced->items[at].rank_index == rank_index; at++)
            consider(members, founder, &unplaced->items[at]);
        if (members->count == known || VEC_LAST(*members).jitter > ORDINARY_JITTER)
            return INFINITY;
        total += (double)VEC_LAST(*members).jitter;
    }
    return total / (size - 1);
}

/* Frameworks lay their ranks out on a grid, so a group's are evenly spaced. Empty if none fits. */
static applicant_vec find_on_grid(const struct job *job, const struct member_calls *founder,
                                  member_calls_vec *unplaced, int size, int64_t usual_jitter)
{
    applicant_vec best = {0};
    double least = AS_SHARP * (double)usual_jitter + MICROSECOND;
    for (int stride = 1; stride <= job->world_size / size; stride++) {
        applicant_vec members = {0};
        double jitter = job->world_size % (size * stride) == 0
                            ? mean_jitter(job, founder, unplaced, size, stride, &members)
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

int64_t applicants_jitter(const applicant_vec *applicants)
{
    int64_t total = 0;
    VEC_EACH (applicant, *applicants)
        total += min64(applicant->jitter, SECOND);
    return total / max64((int64_t)applicants->count, 1);
}

applicant_vec applicants_find(const struct job *job, const struct member_calls *founder,
                              member_calls_vec *unplaced, const struct communicator *sibling)
{
    int size = founder->group->size;
    bool is_large = job->world_size >= max64(LARGE_JOB, MANY_SIBLINGS * size);
    applicant_vec on_grid = {0}, best = {0};
    if (is_large && sibling && sibling->members.count > 1 && size != 1)
        on_grid = find_on_grid(job, founder, unplaced, size ? size : (int)sibling->members.count,
                               sibling->jitter);
    if (on_grid.count || size == 1)
        return on_grid;
    VEC_EACH (lane, *unplaced)
        consider(&best, founder, lane);
    VEC_SORT(best, by_jitter);
    best.count = count_members(&best, size, job->world_size);
    if (is_large && size)
        on_grid = find_on_grid(job, founder, unplaced, size, applicants_jitter(&best));
    if (on_grid.count == 0)
        return best;
    VEC_FREE(best);
    return on_grid;
}
