#include "analysis/stall.h"

#include "analysis/steps/thresholds.h"

/* Ranks start at different times, which is no stall, even in a run so short that all is judged. */
static int64_t wait_at(const struct arrival *arrival)
{
    int64_t step = arrival->collective->step;
    return step != UNKNOWN && step < WARM_UP_STEPS ? 0 : arrival_skew(arrival);
}

struct stall stall_find(const struct step_set *set)
{
    int64_t longest = 0, usual = set->usual_time / max64((int64_t)set->table->judged.count, 1);
    VEC_EACH (arrival, set->arrivals)
        longest = max64(longest, wait_at(arrival));
    if (longest < SHORTEST_STALL || (double)longest < STALL_SHARE * (double)set->time ||
        (set->table->judged.count > 2 && longest / STALL_STEPS < usual))
        return (struct stall){0};
    /* The ranks that it held up are as late in their other groups, but only afterwards. */
    const struct arrival *first = set->arrivals.items;
    while (wait_at(first) < longest / 2)
        first++;
    const struct job *job = set->alignment->job;
    const struct rank_summary *summary = &job->ranks.items[arrival_rank_index(first)];
    size_t step = step_table_step_of(set->table, first);
    const struct breakdown *cell =
        &set->cells[step_set_index(set, arrival_rank_index(first), step)];
    /* Otherwise it may itself have waited for a rank that the input does not show. */
    if (job->missing_ranks.count == 0 && summary->integrity == FILE_INTACT &&
        cell->parts[PART_UNMATCHED] < longest / 4 &&
        step_set_is_comparable(set, arrival_rank_index(first), step))
        return (struct stall){*first, arrival_skew(first)};
    return (struct stall){0};
}

struct stall stall_of_rank(const struct step_set *set, int rank_index)
{
    struct stall longest = {0};
    VEC_EACH (arrival, set->arrivals)
        if (arrival_rank_index(arrival) == rank_index && wait_at(arrival) > longest.wait)
            longest = (struct stall){*arrival, wait_at(arrival)};
    return longest;
}
