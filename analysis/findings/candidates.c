#include "analysis/findings/candidates.h"

#include "analysis/findings/lateness.h"
#include "analysis/steps/excess.h"

/* Shares of the judged time. */
#define MIN_EXCESS 0.01
#define MIN_EXCESS_OF_MANY 0.03 /* across stages, or against the fastest third */
#define CERTAIN_EXCESS 0.20     /* no noise explains that */

/* It must have been seen arriving late for this share of its excess. */
#define CONFIRMED 0.25
#define STEADY_UP_TO 4 /* times the level from which a slice is late */
#define MAX_ROUNDS 4

struct search {
    struct excess_basis basis;
    candidate_vec *candidates;
    bool *is_candidate;
    struct lateness *lateness;
    int64_t *numbers;
    bool saw_unsteady_excess;
};

static bool is_comparable(const struct step_set *set, const int_vec *group, int rank_index,
                          size_t step)
{
    VEC_EACH (other, *group)
        if (*other != rank_index && step_set_is_comparable(set, *other, step))
            return step_set_is_comparable(set, rank_index, step);
    return false;
}

/* With too few steps, runs of collectives stand in for them, and late arrivals for the excess. */
static void use_lateness_by_slice(const struct search *search, struct excess_table *table,
                                  const int_vec *group, const int64_t *totals)
{
    free(table->cells);
    table->cells = xcalloc(table->members * table->slices, sizeof(int64_t));
    for (size_t m = 0; m < table->members; m++)
        for (size_t i = 0; i < table->slices; i++)
            table->cells[m * table->slices + i] =
                min64(search->lateness[group->items[m]].in_slice[i], max64(totals[m], 0));
}

static bool is_confirmed(const struct search *search, int rank_index, int64_t excess)
{
    const struct step_set *set = search->basis.set;
    const struct lateness *lateness = &search->lateness[rank_index];
    /* Lateness is measured from the median, which a slow majority sets. */
    if (search->basis.by_fastest_third)
        return set->alignment->job->missing_ranks.count == 0;
    return (double)lateness->total >= CONFIRMED * (double)excess &&
           (lateness_is_beyond_noise(lateness, set->slice_count) ||
            (double)excess > CERTAIN_EXCESS * (double)set->usual_time);
}

static int64_t usual_clock_error(const struct step_set *set, const int_vec *group)
{
    int64_vec errors = {0};
    VEC_EACH (rank_index, *group)
        VEC_PUSH(errors, set->alignment->clocks[*rank_index].uncertainty);
    int64_t usual = median64(errors.items, errors.count);
    VEC_FREE(errors);
    return usual;
}

static void set_timing(struct candidate *candidate, const struct step_set *set,
                       const int_vec *group, const struct excess_table *table, size_t member,
                       int64_t level)
{
    const index_vec *judged = &set->table->judged;
    candidate->timing = timing_of(table, member, level);
    candidate->level = level;
    candidate->steps.count = 0;
    for (size_t i = 0; i < judged->count; i++)
        if (!table->numbers || (table->cells[member * table->slices + i] >= level &&
                                is_comparable(set, group, candidate->rank_index, judged->items[i])))
            VEC_PUSH(candidate->steps, judged->items[i]);
    if (table->numbers)
        candidate->timing.count = candidate->steps.count;
}

static int64_t steady_part(const struct excess_table *table, size_t member, int64_t level)
{
    int64_t total = 0;
    for (size_t i = 0; i < table->slices; i++)
        total = add_clamped(
            total, min64(max64(table->cells[member * table->slices + i], 0), STEADY_UP_TO * level),
            MAX_TIME);
    return total;
}

/* NULL if the slices are no steps. The caller frees it. */
static int64_t *step_numbers(const struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    int64_t *numbers = set->slices_are_steps ? xcalloc(judged->count, sizeof *numbers) : NULL;
    for (size_t i = 0; numbers && i < judged->count; i++)
        numbers[i] = set->table->steps.items[judged->items[i]].number;
    return numbers;
}

struct group_search {
    const int_vec *group;
    struct excess_table table;
    int64_t *totals, *device_totals; /* by member */
    int64_t least, clock_error;
};

static bool examine(struct search *search, const struct group_search *group_search, size_t member)
{
    int rank_index = group_search->group->items[member];
    int64_t excess = group_search->totals[member], on_device = group_search->device_totals[member];
    if (excess < group_search->least || search->is_candidate[rank_index])
        return false;
    bool is_seen =
        on_device * 2 >= group_search->least && is_confirmed(search, rank_index, on_device);
    bool may_be_hidden = search->basis.host_times ||
                         (search->candidates->count && group_search->table.is_gpu_timed &&
                          search->basis.set->slices_are_steps);
    int64_t level = is_seen || may_be_hidden
                        ? systematic_level(&group_search->table, member, group_search->least)
                        : 0;
    search->saw_unsteady_excess |= is_seen && level == 0;
    if (level == 0)
        return false;
    int64_t clock_error = max64(group_search->clock_error,
                                search->basis.set->alignment->clocks[rank_index].uncertainty);
    struct candidate candidate = {.rank_index = rank_index,
                                  .scope = search->basis.scope,
                                  .by_host = search->basis.host_times,
                                  .is_hidden = !is_seen,
                                  .is_in_majority = search->basis.by_fastest_third,
                                  .is_beyond_clock_error = 2 * level > clock_error,
                                  .excess = excess,
                                  .steady = steady_part(&group_search->table, member, level),
                                  .on_device = max64(on_device, 0),
                                  .gain = excess};
    set_timing(&candidate, search->basis.set, group_search->group, &group_search->table, member,
               level);
    if (candidate.steps.count == 0)
        return false;
    VEC_PUSH(*search->candidates, candidate);
    return search->is_candidate[rank_index] = true;
}

static void search_group(struct search *search, const int_vec *group)
{
    const struct step_set *set = search->basis.set;
    size_t steps = set->table->judged.count;
    double share = search->basis.scope == PEERS_IN_JOB || search->basis.by_fastest_third
                       ? MIN_EXCESS_OF_MANY
                       : MIN_EXCESS;
    struct group_search group_search = {
        group,
        {group->count, set->slice_count, search->numbers, excess_measure(&search->basis, group),
         .is_gpu_timed = set->alignment->job->ranks.items[group->items[0]].activity.granularity ==
                         GRANULARITY_KERNELS,
         .by_fastest_third = search->basis.by_fastest_third,
         .is_excluded = xcalloc(group->count, sizeof(bool))},
        .least = (int64_t)(share * (double)set->usual_time),
        .clock_error = usual_clock_error(set, group)};
    int64_t *on_device =
        search->basis.host_times ? excess_measure(&(struct excess_basis){.set = set}, group) : NULL;
    group_search.totals = excess_totals(group_search.table.cells, group->count, steps);
    group_search.device_totals =
        excess_totals(on_device ? on_device : group_search.table.cells, group->count, steps);
    if (!set->slices_are_steps)
        use_lateness_by_slice(search, &group_search.table, group, group_search.totals);
    bool found = true;
    for (int round = 0; found && round < MAX_ROUNDS; round++) {
        found = false;
        for (size_t m = 0; m < group->count; m++)
            group_search.table.is_excluded[m] = search->is_candidate[group->items[m]];
        excess_table_sort(&group_search.table);
        for (size_t m = 0; m < group->count; m++)
            found |= examine(search, &group_search, m);
    }
    free(on_device);
    free(group_search.totals);
    free(group_search.device_totals);
    excess_table_free(&group_search.table);
}

/* The candidate comes last, after enough of its peers to give a median. */
static int_vec beside_peers(const struct step_set *set, const struct candidate *candidate)
{
    bool *nobody = xcalloc(set->alignment->job->ranks.count, sizeof *nobody);
    int_vec group = peers_sample(&set->peers, candidate->scope, candidate->rank_index, nobody);
    VEC_PUSH(group, candidate->rank_index);
    free(nobody);
    return group;
}

/* The candidate's total excess, less the total that is usual among its peers. */
static int64_t excess_by(struct excess_basis basis, const struct candidate *candidate)
{
    size_t steps = basis.set->table->judged.count;
    int_vec group = beside_peers(basis.set, candidate);
    int64_t *cells = excess_measure(&basis, &group);
    int64_t *totals = excess_totals(cells, group.count, steps), excess = totals[group.count - 1];
    int64_t usual = lower_median64(totals, group.count);
    excess -= basis.by_fastest_third ? totals[(group.count - 1) / 3] : usual;
    free(totals);
    free(cells);
    VEC_FREE(group);
    return excess;
}

static int64_t idle_time(const struct step_set *set, const struct candidate *candidate)
{
    int64_t idle = 0;
    VEC_EACH (step, candidate->steps) {
        const struct breakdown *cell =
            &set->cells[step_set_index(set, candidate->rank_index, *step)];
        idle = add_clamped(
            idle, min64(cell->parts[PART_IDLE] + cell->parts[PART_INPUT], MAX_DURATION), MAX_TIME);
    }
    return idle;
}

/* How much longer than the candidate its peers stand idle in collectives. */
static int64_t peers_extra_wait(const struct step_set *set, const struct candidate *candidate)
{
    return -excess_by((struct excess_basis){set, .parts = 1U << PART_WAIT}, candidate);
}

/* Slow kernels need not be what limits a device that idles much anyway. They are if its peers wait
 * for about as long. */
static bool is_explained(const struct step_set *set, const struct candidate *candidate)
{
    int64_t in_work =
        excess_by((struct excess_basis){set, .parts = WORK_PARTS,
                                        .by_fastest_third = candidate->is_in_majority},
                  candidate);
    int64_t in_spans = excess_by(
        (struct excess_basis){set, .by_spans = true, .by_fastest_third = candidate->is_in_majority},
        candidate);
    return in_spans > candidate->excess / 2 ||
           (in_work > candidate->excess / 2 &&
            (idle_time(set, candidate) < max64(in_work / 2, set->time / 20) ||
             peers_extra_wait(set, candidate) > in_work / 2));
}

static void search_groups(struct search *search)
{
    const struct step_set *set = search->basis.set;
    search->is_candidate = candidates_by_rank(search->candidates, set);
    search->lateness = lateness_measure(set);
    search->numbers = step_numbers(set);
    /* Over so few steps a host's time says little. It is used only across stages, where nothing
     * else shows a slow host. */
    search->basis.scope =
        search->basis.host_times && !set->slices_are_steps ? PEERS_IN_JOB : PEERS_IN_STAGE;
    for (; search->basis.scope <= (set->peers.is_pipeline ? PEERS_IN_JOB : PEERS_IN_STAGE);
         search->basis.scope++)
        VEC_EACH (group, set->peers.groups[search->basis.scope].members)
            if (group->count > 1)
                search_group(search, group);
    VEC_EACH (candidate, *search->candidates)
        candidate->is_explained = is_explained(set, candidate);
    lateness_free(search->lateness);
    free(search->is_candidate);
    free(search->numbers);
}

bool candidates_find(candidate_vec *candidates, const struct step_set *set)
{
    struct search search = {{.set = set}, .candidates = candidates};
    bool has_devices = false;
    search_groups(&search);
    VEC_EACH (summary, set->alignment->job->ranks)
        has_devices |= summary->activity.work.count > 0;
    /* If most ranks are slow, they set the median. Such ranks count only if their kernels or
     * loaders explain the excess, since hosts fall behind for minor reasons. */
    if (has_devices && candidates->count == 0 && set->slices_are_steps && !set->peers.is_pipeline) {
        search_groups(&(struct search){{set, .by_fastest_third = true}, .candidates = candidates});
        VEC_EACH (candidate, *candidates)
            if (!candidate->is_explained)
                VEC_FREE(candidate->steps);
        VEC_KEEP(candidate, *candidates, candidate->steps.count);
    }
    return has_devices &&
           (candidates->count || search.saw_unsteady_excess || set->peers.is_pipeline);
}

/* By member: its host's excess in all, with its longest step counted as its second longest. */
static int64_t *total_host_times(const struct search *search, const int_vec *group)
{
    size_t steps = search->basis.set->table->judged.count;
    int64_t *cells = excess_measure(&search->basis, group);
    for (int64_t *row = cells; row < cells + group->count * steps; row += steps) {
        sort64(row, steps);
        row[steps - 1] = row[steps - 2];
    }
    int64_t *totals = excess_totals(cells, group->count, steps);
    free(cells);
    return totals;
}

/* If all hosts are slower than their devices, the one that is behind stays behind, and only its
 * pauses show. That does not make it slower than the others. */
static void drop_hosts_like_the_rest(struct search *search, const int_vec *group)
{
    const struct step_set *set = search->basis.set;
    int64_t *totals = total_host_times(search, group);
    int64_t *sorted =
        memcpy(xcalloc(group->count, sizeof *sorted), totals, group->count * sizeof *sorted);
    int64_t usual = lower_median64(sorted, group->count);
    VEC_EACH (candidate, *search->candidates) {
        const int *place =
            bsearch(&candidate->rank_index, group->items, group->count, sizeof(int), compare_int);
        if (!place || candidate->scope != search->basis.scope)
            continue;
        int64_t beyond = totals[place - group->items] - usual;
        if (!candidate->is_explained &&
            (candidate->by_host || idle_time(set, candidate) > candidate->excess / 2) &&
            beyond < usual && (double)usual > MIN_EXCESS * (double)set->usual_time)
            VEC_FREE(candidate->steps);
    }
    VEC_KEEP(candidate, *search->candidates, candidate->steps.count);
    free(totals);
    free(sorted);
}

static int64_t excess_on_host(const struct search *search, const struct candidate *candidate)
{
    const index_vec *judged = &search->basis.set->table->judged;
    int_vec group = beside_peers(search->basis.set, candidate);
    int64_t *cells = excess_measure(&search->basis, &group), total = 0;
    VEC_EACH (step, candidate->steps)
        total = add_clamped(total,
                            max64(cells[(group.count - 1) * judged->count +
                                        VEC_PARTITION(index, *judged, *index < *step)],
                                  0),
                            MAX_TIME);
    free(cells);
    VEC_FREE(group);
    return total / (int64_t)candidate->steps.count;
}

void candidates_find_on_hosts(candidate_vec *candidates, const struct step_set *set,
                              const int64_t *host_times)
{
    struct search search = {{set, .host_times = host_times}, .candidates = candidates};
    search_groups(&search);
    for (search.basis.scope = 0; set->slices_are_steps && search.basis.scope < PEER_SCOPE_COUNT;
         search.basis.scope++)
        VEC_EACH (group, set->peers.groups[search.basis.scope].members)
            if (group->count > 1 && candidates->count)
                drop_hosts_like_the_rest(&search, group);
    VEC_EACH (candidate, *candidates)
        candidate->on_host = excess_on_host(&search, candidate);
}

bool candidates_refine_timing(struct candidate *candidate, const struct step_set *set,
                              unsigned parts)
{
    if (!set->slices_are_steps || candidate->by_host || !parts)
        return false;
    int_vec group = beside_peers(set, candidate);
    size_t member = group.count - 1;
    int64_t *numbers = step_numbers(set);
    struct excess_table table = {
        group.count, set->slice_count, numbers,
        excess_measure(&(struct excess_basis){set, .parts = parts}, &group),
        .is_excluded = xcalloc(group.count, sizeof(bool))};
    excess_table_sort(&table);
    int64_t level = systematic_level(&table, member, candidate->excess / 3);
    struct candidate dated = {.rank_index = candidate->rank_index};
    if (level)
        set_timing(&dated, set, &group, &table, member, level);
    if (dated.steps.count) {
        VEC_FREE(candidate->steps);
        candidate->steps = dated.steps;
        candidate->timing = dated.timing;
    }
    excess_table_free(&table);
    free(numbers);
    VEC_FREE(group);
    return dated.steps.count;
}

bool *candidates_in_scope(const candidate_vec *candidates, const struct step_set *set,
                          enum peer_scope scope)
{
    bool *is_candidate = xcalloc(set->alignment->job->ranks.count, sizeof *is_candidate);
    VEC_EACH (candidate, *candidates)
        is_candidate[candidate->rank_index] = candidate->scope <= scope;
    return is_candidate;
}

candidate_vec candidates_copy(const candidate_vec *candidates)
{
    candidate_vec copies = {0};
    VEC_EACH (candidate, *candidates) {
        struct candidate copy = *candidate;
        copy.steps = (index_vec){0};
        VEC_EACH (step, candidate->steps)
            VEC_PUSH(copy.steps, *step);
        VEC_PUSH(copies, copy);
    }
    return copies;
}

void candidates_free(candidate_vec *candidates)
{
    VEC_EACH (candidate, *candidates)
        VEC_FREE(candidate->steps);
    VEC_FREE(*candidates);
}
