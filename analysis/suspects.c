#include "analysis/suspects.h"

/* Shares of the judged time. */
#define WORTH_A_LOOK 0.01
#define PLAIN_EXCESS 0.20 /* no noise explains that */

/* It must have been seen arriving late for this share of its excess. */
#define CONFIRMED 0.25

struct search {
    const struct trial *trial;
    suspect_vec *suspects;
    bool *is_suspect;
    const struct lateness *lateness; /* NULL when looking for hidden ones */
    const int64_t *host_times;
    int64_t *numbers;
};

static int64_t own_time(const struct trial *trial, const int64_t *host_times, int slot,
                        size_t period)
{
    size_t index = trial_index(trial, slot, period);
    return min64(host_times ? host_times[index] : breakdown_own_time(&trial->cells[index]),
                 MAX_DURATION);
}

/* By member and judged period. Against the lower median, which is a prompt rank's even when half
 * are slow. */
static int64_t *measure_excess(const struct trial *trial, const int64_t *host_times,
                               const int_vec *circle)
{
    const index_vec *judged = &trial->table->judged;
    int64_t *cells = xcalloc(circle->count * judged->count, sizeof *cells);
    int64_t *times = xcalloc(circle->count, sizeof *times);
    for (size_t i = 0; i < judged->count; i++) {
        size_t period = judged->items[i], count = 0;
        VEC_EACH (slot, *circle)
            if (trial_is_sound(trial, *slot, period))
                times[count++] = own_time(trial, host_times, *slot, period);
        int64_t usual = lower_median64(times, count);
        for (size_t m = 0; m < circle->count; m++)
            if (trial_is_sound(trial, circle->items[m], period))
                cells[m * judged->count + i] =
                    own_time(trial, host_times, circle->items[m], period) - usual;
    }
    free(times);
    return cells;
}

/* With too few steps to count, parts of the run stand in, and in those it must arrive late. */
static void count_parts_instead(const struct search *search, struct excess_table *table,
                                const int_vec *circle, const int64_t *totals)
{
    free(table->cells);
    table->cells = xcalloc(table->members * table->slices, sizeof(int64_t));
    for (size_t m = 0; m < table->members; m++)
        for (size_t i = 0; i < table->slices; i++)
            table->cells[m * table->slices + i] =
                min64(search->lateness[circle->items[m]].in_slice[i], max64(totals[m], 0));
}

static bool is_confirmed(const struct search *search, int slot, int64_t excess)
{
    const struct trial *trial = search->trial;
    if (!search->lateness)
        return true;
    const struct lateness *lateness = &search->lateness[slot];
    return (double)lateness->total >= CONFIRMED * (double)excess &&
           (lateness_is_beyond_noise(lateness, trial->slice_count) ||
            (double)excess > PLAIN_EXCESS * (double)trial->usual_time);
}

static int64_t usual_clock_error(const struct trial *trial, const int_vec *circle)
{
    int64_vec errors = {0};
    VEC_EACH (slot, *circle)
        VEC_PUSH(errors, trial->alignment->clocks[*slot].uncertainty);
    int64_t usual = median64(errors.items, errors.count);
    VEC_FREE(errors);
    return usual;
}

static struct suspect describe(const struct search *search, const struct excess_table *table,
                               size_t member, int64_t level)
{
    const index_vec *judged = &search->trial->table->judged;
    struct suspect suspect = {.is_hidden = !search->lateness,
                              .timing = timing_of(table, member, level)};
    for (size_t i = 0; i < judged->count; i++)
        if (!table->numbers || table->cells[member * table->slices + i] >= level)
            VEC_PUSH(suspect.periods, judged->items[i]);
    return suspect;
}

static void search_circle(struct search *search, enum circle_kind kind, const int_vec *circle)
{
    const struct trial *trial = search->trial;
    size_t periods = trial->table->judged.count;
    int64_t least = (int64_t)(WORTH_A_LOOK * (double)trial->usual_time);
    struct excess_table table = {circle->count, trial->slice_count, search->numbers,
                                 .cells = measure_excess(trial, search->host_times, circle)};
    int64_t *totals = xcalloc(circle->count, sizeof *totals);
    for (size_t i = 0; i < circle->count * periods; i++)
        totals[i / periods] =
            max64(min64(totals[i / periods] + table.cells[i], MAX_TIME), -MAX_TIME);
    if (!trial->slices_are_steps)
        count_parts_instead(search, &table, circle, totals);
    excess_table_sort(&table);
    int64_t clock_error = usual_clock_error(trial, circle);
    for (size_t m = 0; m < circle->count; m++) {
        int slot = circle->items[m];
        if (totals[m] < least || search->is_suspect[slot] || !is_confirmed(search, slot, totals[m]))
            continue;
        int64_t level = systematic_level(&table, m, least);
        if (level == 0)
            continue;
        struct suspect suspect = describe(search, &table, m, level);
        suspect.slot = slot;
        suspect.circle = kind;
        suspect.cost = suspect.excess = totals[m];
        suspect.is_beyond_clock_error =
            2 * level > max64(clock_error, trial->alignment->clocks[slot].uncertainty);
        search->is_suspect[slot] = true;
        VEC_PUSH(*search->suspects, suspect);
    }
    free(totals);
    excess_table_free(&table);
}

static void search_circles(struct search *search, enum circle_kind last_kind)
{
    const struct trial *trial = search->trial;
    const index_vec *judged = &trial->table->judged;
    search->is_suspect = suspects_by_slot(search->suspects, trial);
    search->numbers = trial->slices_are_steps ? xcalloc(judged->count, sizeof(int64_t)) : NULL;
    for (size_t i = 0; search->numbers && i < judged->count; i++)
        search->numbers[i] = trial->table->periods.items[judged->items[i]].number;
    for (enum circle_kind kind = 0; kind <= last_kind; kind++)
        VEC_EACH (circle, trial->peers.circles[kind].members)
            if (circle->count > 1)
                search_circle(search, kind, circle);
    free(search->is_suspect);
    free(search->numbers);
}

void suspects_find(suspect_vec *suspects, const struct trial *trial)
{
    struct lateness *lateness = lateness_measure(trial);
    search_circles(&(struct search){trial, suspects, .lateness = lateness},
                   trial->peers.is_pipeline ? CIRCLE_OF_JOB : CIRCLE_OF_STAGE);
    lateness_free(lateness);
}

void suspects_find_hidden(suspect_vec *suspects, const struct trial *trial,
                          const int64_t *host_times)
{
    if (trial->slices_are_steps)
        search_circles(&(struct search){trial, suspects, .host_times = host_times},
                       CIRCLE_OF_STAGE);
}

bool *suspects_by_slot(const suspect_vec *suspects, const struct trial *trial)
{
    bool *is_suspect = xcalloc(trial->alignment->job->ranks.count, sizeof *is_suspect);
    VEC_EACH (suspect, *suspects)
        is_suspect[suspect->slot] = true;
    return is_suspect;
}

int64_t suspects_passing_excess(const struct trial *trial)
{
    size_t periods = trial->table->judged.count;
    int64_t *worst = xcalloc(periods, sizeof *worst), *row = xcalloc(periods, sizeof *row);
    VEC_EACH (circle, trial->peers.circles[CIRCLE_OF_JOB].members) {
        int64_t *cells = measure_excess(trial, NULL, circle);
        for (size_t m = 0; m < circle->count; m++) {
            int64_t usual =
                lower_median64(memcpy(row, cells + m * periods, periods * sizeof *row), periods);
            for (size_t i = 0; i < periods; i++)
                worst[i] = max64(worst[i], cells[m * periods + i] - usual);
        }
        free(cells);
    }
    int64_t total = 0;
    for (size_t i = 0; i < periods; i++)
        total = min64(total + worst[i], trial->time);
    free(worst);
    free(row);
    return total;
}

void suspects_free(suspect_vec *suspects)
{
    VEC_EACH (suspect, *suspects)
        VEC_FREE(suspect->periods);
    VEC_FREE(*suspects);
}
