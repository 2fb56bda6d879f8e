#include "analysis/excess/time_tables.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

int64_t *time_table_step_numbers(const struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    int64_t *numbers = set->slices_are_steps ? xcalloc(judged->count, sizeof *numbers) : NULL;
    for (size_t i = 0; numbers && i < judged->count; i++)
        numbers[i] = set->table->steps.items[judged->items[i]].number;
    return numbers;
}

static struct time_table empty_table(const struct step_set *set, size_t members, size_t slices,
                                     const int64_t *numbers)
{
    double length = fmax((double)set->usual_time / fmax((double)slices, 1), 1);
    return (struct time_table){members,
                               slices,
                               xcalloc(members * slices, sizeof(double)),
                               numbers,
                               length,
                               MIN_DEVICE_NOISE * length,
                               .looks = (double)set->alignment->job->ranks.count};
}

struct time_table time_table_of_slices(const struct step_set *set, size_t members,
                                       const int64_t *numbers)
{
    return empty_table(set, members, set->slice_count, numbers);
}

static bool is_timed_on_host(const struct measures *measures, enum measure measure, int rank_index)
{
    const struct rank_summary *summary = &measures->set->alignment->job->ranks.items[rank_index];
    return measure == MEASURE_HOST || measure == MEASURE_INPUT ||
           summary->activity.granularity != GRANULARITY_KERNELS;
}

struct time_table time_table_of_groups(const struct measures *measures, enum measure measure,
                                       const int_vec *groups, size_t count, const int64_t *numbers)
{
    struct time_table table = empty_table(measures->set, count, measures->steps, numbers);
    double_vec known = {0};
    for (size_t i = 0; i < count * table.slices; i++) {
        double sum = 0, present = 0;
        VEC_EACH (rank_index, groups[i / table.slices]) {
            double time = measure_at(measures, measure, *rank_index, i % table.slices);
            sum += isnan(time) ? 0 : time;
            present += !isnan(time);
        }
        table.cells[i] = present > 0 ? sum / present : NAN;
        if (present > 0)
            VEC_PUSH(known, table.cells[i]);
    }
    if (count && is_timed_on_host(measures, measure, groups->items[0]))
        table.least_noise =
            fmax(table.least_noise, MIN_HOST_NOISE * stats_lower_median(known.items, known.count));
    table.looks *= DISTINCT_MEASURES;
    VEC_FREE(known);
    return table;
}

struct time_table time_table_of_ranks(const struct measures *measures, enum measure measure,
                                      const int_vec *ranks, const int64_t *numbers)
{
    int_vec *groups = xcalloc(ranks->count, sizeof *groups);
    for (size_t i = 0; i < ranks->count; i++)
        groups[i] = (int_vec){&ranks->items[i], .count = 1};
    struct time_table table =
        time_table_of_groups(measures, measure, groups, ranks->count, numbers);
    free(groups);
    return table;
}

struct time_table time_table_of_lateness(const struct measures *measures, const int_vec *ranks,
                                         const struct lateness *lateness)
{
    struct time_table table = time_table_of_slices(measures->set, ranks->count, NULL);
    double *baseline = measure_baseline(measures, MEASURE_OWN, ranks);
    for (size_t member = 0; member < ranks->count; member++) {
        int rank_index = ranks->items[member];
        const struct lateness *own = &lateness[rank_index];
        double excess = 0;
        for (size_t step = 0; step < measures->steps; step++) {
            double more = measure_at(measures, MEASURE_OWN, rank_index, step) - baseline[step];
            excess += isnan(more) ? 0 : more;
        }
        /* What exceeds its own excess, it only passed on. */
        double share = stats_clamp(excess / fmax((double)own->total, 1), 0, 1);
        for (size_t i = 0; i < table.slices; i++)
            table.cells[member * table.slices + i] = share * (double)own->in_slice[i];
    }
    if (is_timed_on_host(measures, MEASURE_OWN, ranks->items[0]))
        table.least_noise = MIN_HOST_NOISE * table.slice_length;
    free(baseline);
    return table;
}
