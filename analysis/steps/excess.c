#include "analysis/steps/excess.h"

#define MIN_KNOWN 3

/* A stage that waits for its input hides its host's launch time, and the first stage does not. So
 * only the device's work is compared between stages. */
static int64_t own_time(const struct excess_basis *basis, int rank_index, size_t step)
{
    const struct step_set *set = basis->set;
    size_t index = step_set_index(set, rank_index, step);
    const struct breakdown *cell = &set->cells[index];
    const struct activity *activity = &set->alignment->job->ranks.items[rank_index].activity;
    if (basis->host_times)
        return basis->host_times[index];
    if (basis->by_spans) {
        struct interval host = step_table_span(set->table, rank_index, step)->host;
        return min64(2 * (host.end - host.start) - intervals_uncovered(&activity->input, host) -
                         intervals_uncovered(&activity->garbage_collection, host),
                     MAX_DURATION);
    }
    bool work_only = basis->scope == PEERS_IN_JOB && activity_has_launches(activity);
    unsigned parts = basis->parts ? basis->parts : work_only ? WORK_PARTS : 0;
    int64_t time = parts ? 0 : breakdown_own_time(cell);
    for (int part = 0; part < PART_COUNT; part++)
        time += parts >> part & 1 ? cell->parts[part] : 0;
    return min64(time, MAX_DURATION);
}

/* A step with a lost record gets the rank's usual excess, so that it decides nothing. */
static void fill_blanks(int64_t *row, size_t count)
{
    int64_vec known = {0};
    for (size_t i = 0; i < count; i++)
        if (row[i] != UNKNOWN)
            VEC_PUSH(known, row[i]);
    int64_t usual = known.count >= MIN_KNOWN && known.count < count
                        ? lower_median64(known.items, known.count)
                        : 0;
    for (size_t i = 0; i < count; i++)
        row[i] = row[i] == UNKNOWN ? usual : row[i];
    VEC_FREE(known);
}

int64_t *excess_measure(const struct excess_basis *basis, const int_vec *group)
{
    const struct step_set *set = basis->set;
    const index_vec *judged = &set->table->judged;
    int64_t *cells = xcalloc(group->count * judged->count, sizeof *cells);
    int64_t *times = xcalloc(group->count, sizeof *times);
    for (size_t i = 0; i < judged->count; i++) {
        size_t step = judged->items[i], count = 0;
        VEC_EACH (rank_index, *group)
            if (step_set_is_comparable(set, *rank_index, step))
                times[count++] = own_time(basis, *rank_index, step);
        int64_t usual = lower_median64(times, count);
        usual = basis->by_fastest_third && count ? times[(count - 1) / 3] : usual;
        for (size_t m = 0; m < group->count; m++)
            cells[m * judged->count + i] =
                count > 1 && step_set_is_comparable(set, group->items[m], step)
                    ? own_time(basis, group->items[m], step) - usual
                    : UNKNOWN;
    }
    for (size_t m = 0; m < group->count; m++)
        fill_blanks(cells + m * judged->count, judged->count);
    free(times);
    return cells;
}

int64_t *excess_totals(const int64_t *cells, size_t members, size_t steps)
{
    int64_t *totals = xcalloc(members, sizeof *totals);
    for (size_t i = 0; i < members * steps; i++)
        totals[i / steps] = max64(min64(totals[i / steps] + cells[i], MAX_TIME), -MAX_TIME);
    return totals;
}

int64_t excess_by_turns(const struct step_set *set)
{
    size_t steps = set->table->judged.count;
    int64_t *worst = xcalloc(steps, sizeof *worst), *row = xcalloc(steps, sizeof *row);
    VEC_EACH (group, set->peers.groups[PEERS_IN_JOB].members) {
        int64_t *cells = excess_measure(&(struct excess_basis){.set = set}, group);
        for (size_t m = 0; m < group->count; m++) {
            int64_t usual =
                lower_median64(memcpy(row, cells + m * steps, steps * sizeof *row), steps);
            for (size_t i = 0; i < steps; i++)
                worst[i] = max64(worst[i], cells[m * steps + i] - usual);
        }
        free(cells);
    }
    int64_t total = 0;
    for (size_t i = 0; i < steps; i++)
        total = min64(total + worst[i], set->time);
    free(worst);
    free(row);
    return total;
}
