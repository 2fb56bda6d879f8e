#include "analysis/excess/lateness.h"

#include "base/select.h"

/* With members missing, a rank counts as late only if the collective ends within this share of
 * its lateness. Otherwise the others may well have been waiting for a rank that we did not see. */
#define PROMPT_END_SHARE 0.2

/* The member whose wait stands for the others': the one that arrived at the typical time. If that
 * one could leave early, as all but the root of a reduce can, the one that waited longest. */
static const struct call *typical_waiter(const struct arrival *arrival, int64_t typical_time)
{
    const struct collective *collective = arrival->collective;
    size_t best = 0;
    int64_t longest = INT64_MIN;
    for (size_t member = 0; member < collective_size(collective); member++) {
        struct interval wait = wait_of(collective->calls[member], arrival->time);
        int64_t length = wait.end - max64(wait.start, typical_time);
        if (length > longest || (length == longest && wait.start == typical_time)) {
            longest = length;
            best = member;
        }
    }
    return collective->calls[best];
}

static void enter_collective(struct lateness *by_rank, const struct arrival *arrival, size_t slice,
                             int64_t *scratch)
{
    const struct collective *collective = arrival->collective;
    size_t size = collective_size(collective);
    for (size_t m = 0; m < size; m++)
        scratch[m] = collective->calls[m]->start;
    int64_t typical_time = select_lower_median(scratch, size);
    const struct call *waiting = typical_waiter(arrival, typical_time);

    for (size_t m = 0; m < size; m++) {
        struct lateness *own = &by_rank[collective_rank_index(collective, m)];

        struct interval late = {max64(typical_time, waiting->start),
                                min64(collective->calls[m]->start, waiting->end)};
        int64_t lateness = late.end - late.start;
        bool ends_promptly =
            (double)(waiting->end - late.end) <= PROMPT_END_SHARE * (double)lateness &&
            waiting->end >= collective->calls[m]->start;
        if (lateness <= 0 || (collective->comm->incomplete && !ends_promptly))
            continue;
        own->total = add_clamped(own->total, min64(lateness, MAX_DURATION), MAX_TIME);
        own->in_slice[slice] =
            add_clamped(own->in_slice[slice], min64(lateness, MAX_DURATION), MAX_TIME);
    }
}

struct lateness *lateness_measure(const struct step_set *set)
{
    size_t rank_count = set->alignment->job->ranks.count;
    struct lateness *by_rank = xcalloc(rank_count, sizeof *by_rank);
    int64_t *cells = xcalloc(rank_count * set->slice_count, sizeof *cells);
    int64_t *scratch = xcalloc(rank_count, sizeof *scratch);
    by_rank->in_slice = cells;
    for (size_t rank_index = 1; rank_index < rank_count; rank_index++)
        by_rank[rank_index].in_slice = cells + rank_index * set->slice_count;
    for (size_t i = 0; i < set->arrivals.count; i++)
        enter_collective(by_rank, &set->arrivals.items[i], set->slices.items[i], scratch);
    free(scratch);
    return by_rank;
}

void lateness_free(struct lateness *lateness)
{
    free(lateness->in_slice);
    free(lateness);
}

static void compare_in_step(const struct step_set *set, const int_vec *group, size_t step,
                            int64_t *scratch, int64_t *cells)
{
    size_t count = 0;
    VEC_EACH (rank_index, *group)
        if (step_set_is_comparable(set, *rank_index, step))
            scratch[count++] =
                breakdown_own_time(&set->cells[step_set_index(set, *rank_index, step)]);
    int64_t usual = select_lower_median(scratch, count);
    VEC_EACH (rank_index, *group) {
        size_t index = step_set_index(set, *rank_index, step);
        cells[index] = count > 1 && step_set_is_comparable(set, *rank_index, step)
                           ? max64(breakdown_own_time(&set->cells[index]) - usual, 0)
                           : UNKNOWN;
    }
}

int64_t *lateness_by_step(const struct step_set *set)
{
    size_t rank_count = set->alignment->job->ranks.count, steps = set->table->steps.count;
    int64_t *cells = xcalloc(rank_count * steps, sizeof *cells),
            *scratch = xcalloc(rank_count, sizeof *scratch);
    /* A stage of one rank can only be compared with the other stages. */
    for (int scope = set->peers.is_pipeline ? PEERS_IN_JOB : PEERS_IN_STAGE; scope >= 0; scope--)
        VEC_EACH (group, set->peers.groups[scope].members)
            for (size_t step = 0; step < steps; step++)
                if (group->count > 1 || !set->peers.is_pipeline || scope == PEERS_IN_JOB)
                    compare_in_step(set, group, step, scratch, cells);
    free(scratch);
    return cells;
}
