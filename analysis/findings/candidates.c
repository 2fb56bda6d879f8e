#include "analysis/findings/candidates.h"

/* Shares of the judged time. */
#define WORTH_A_LOOK 0.01
#define WORTH_A_SECOND_LOOK 0.03 /* across stages, or at a majority */
#define PLAIN_EXCESS 0.20        /* no noise explains that */

/* It must have been seen arriving late for this share of its excess. */
#define CONFIRMED 0.25
#define STEADY_UP_TO 4 /* times the level from which a slice is late */
#define FEWEST_KNOWN 3
#define WORK (1U << PART_COMPUTE | 1U << PART_COPIES)
#define MOST_ROUNDS 4

struct search {
    const struct step_set *set;
    suspect_vec *suspects;
    const int64_t *host_times; /* NULL when going by the device's time */
    unsigned parts;            /* or only these of it */
    bool by_spans;             /* or the host's time in the loader and in garbage collection */
    bool of_a_third;           /* as in struct excess_table */
    enum circle_kind kind;
    bool *is_suspect;
    struct lateness *lateness;
    int64_t *numbers;
    bool saw_unsteady_excess;
};

/* A stage that waits for its input hides the time that its host takes to launch kernels, and the
 * first stage does not. So between stages only the device's work compares. */
static int64_t own_time(const struct search *search, int rank_index, size_t step)
{
    const struct step_set *set = search->set;
    size_t index = step_set_index(set, rank_index, step);
    const struct breakdown *cell = &set->cells[index];
    const struct activity *activity = &set->alignment->job->ranks.items[rank_index].activity;
    if (search->host_times)
        return search->host_times[index];
    if (search->by_spans) {
        struct interval host = step_table_span(set->table, rank_index, step)->host;
        return min64(2 * (host.end - host.start) - intervals_uncovered(&activity->input, host) -
                         intervals_uncovered(&activity->garbage_collection, host),
                     MAX_DURATION);
    }
    bool work_only = search->kind == CIRCLE_OF_JOB && activity_has_launches(activity);
    unsigned parts = search->parts ? search->parts : work_only ? WORK : 0;
    int64_t time = parts ? 0 : breakdown_own_time(cell);
    for (int part = 0; part < PART_COUNT; part++)
        time += parts >> part & 1 ? cell->parts[part] : 0;
    return min64(time, MAX_DURATION);
}

static bool is_comparable(const struct step_set *set, const int_vec *circle, int rank_index,
                          size_t step)
{
    VEC_EACH (other, *circle)
        if (*other != rank_index && step_set_is_comparable(set, *other, step))
            return step_set_is_comparable(set, rank_index, step);
    return false;
}

/* A step in which a record is lost counts as the rank's usual one, and so decides nothing. */
static void fill_blanks(int64_t *row, size_t count)
{
    int64_vec known = {0};
    for (size_t i = 0; i < count; i++)
        if (row[i] != UNKNOWN)
            VEC_PUSH(known, row[i]);
    int64_t usual = known.count >= FEWEST_KNOWN && known.count < count
                        ? lower_median64(known.items, known.count)
                        : 0;
    for (size_t i = 0; i < count; i++)
        row[i] = row[i] == UNKNOWN ? usual : row[i];
    VEC_FREE(known);
}

/* By member and judged period. Against the lower median, which is a prompt rank's even when half
 * are slow. */
static int64_t *measure_excess(const struct search *search, const int_vec *circle)
{
    const struct step_set *set = search->set;
    const index_vec *judged = &set->table->judged;
    int64_t *cells = xcalloc(circle->count * judged->count, sizeof *cells);
    int64_t *times = xcalloc(circle->count, sizeof *times);
    for (size_t i = 0; i < judged->count; i++) {
        size_t step = judged->items[i], count = 0;
        VEC_EACH (rank_index, *circle)
            if (step_set_is_comparable(set, *rank_index, step))
                times[count++] = own_time(search, *rank_index, step);
        int64_t usual = lower_median64(times, count);
        usual = search->of_a_third && count ? times[(count - 1) / 3] : usual;
        for (size_t m = 0; m < circle->count; m++)
            cells[m * judged->count + i] =
                count > 1 && step_set_is_comparable(set, circle->items[m], step)
                    ? own_time(search, circle->items[m], step) - usual
                    : UNKNOWN;
    }
    for (size_t m = 0; m < circle->count; m++)
        fill_blanks(cells + m * judged->count, judged->count);
    free(times);
    return cells;
}

/* By member. The caller frees it. */
static int64_t *add_up(const int64_t *cells, size_t members, size_t steps)
{
    int64_t *totals = xcalloc(members, sizeof *totals);
    for (size_t i = 0; i < members * steps; i++)
        totals[i / steps] = max64(min64(totals[i / steps] + cells[i], MAX_TIME), -MAX_TIME);
    return totals;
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

static bool is_confirmed(const struct search *search, int rank_index, int64_t excess)
{
    const struct step_set *set = search->set;
    const struct lateness *lateness = &search->lateness[rank_index];
    /* Lateness is measured from the median, which such a rank is part of. */
    if (search->of_a_third)
        return set->alignment->job->missing_ranks.count == 0;
    return (double)lateness->total >= CONFIRMED * (double)excess &&
           (lateness_is_beyond_noise(lateness, set->slice_count) ||
            (double)excess > PLAIN_EXCESS * (double)set->usual_time);
}

static int64_t usual_clock_error(const struct step_set *set, const int_vec *circle)
{
    int64_vec errors = {0};
    VEC_EACH (rank_index, *circle)
        VEC_PUSH(errors, set->alignment->clocks[*rank_index].uncertainty);
    int64_t usual = median64(errors.items, errors.count);
    VEC_FREE(errors);
    return usual;
}

static void set_timing(struct suspect *suspect, const struct step_set *set, const int_vec *circle,
                       const struct excess_table *table, size_t member, int64_t level)
{
    const index_vec *judged = &set->table->judged;
    suspect->timing = timing_of(table, member, level);
    suspect->level = level;
    suspect->steps.count = 0;
    for (size_t i = 0; i < judged->count; i++)
        if (!table->numbers || (table->cells[member * table->slices + i] >= level &&
                                is_comparable(set, circle, suspect->rank_index, judged->items[i])))
            VEC_PUSH(suspect->steps, judged->items[i]);
    if (table->numbers)
        suspect->timing.count = suspect->steps.count;
}

static int64_t steady_part(const struct excess_table *table, size_t member, int64_t level)
{
    int64_t total = 0;
    for (size_t i = 0; i < table->slices; i++)
        total = min64(
            total + min64(max64(table->cells[member * table->slices + i], 0), STEADY_UP_TO * level),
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

struct inquiry {
    const int_vec *circle;
    struct excess_table table;
    int64_t *totals, *device_totals; /* by member */
    int64_t least, clock_error;
};

static bool examine(struct search *search, const struct inquiry *inquiry, size_t member)
{
    int rank_index = inquiry->circle->items[member];
    int64_t excess = inquiry->totals[member], on_device = inquiry->device_totals[member];
    if (excess < inquiry->least || search->is_suspect[rank_index])
        return false;
    bool is_seen = on_device * 2 >= inquiry->least && is_confirmed(search, rank_index, on_device);
    bool may_be_hidden =
        search->host_times ||
        (search->suspects->count && inquiry->table.is_sharp && search->set->slices_are_steps);
    int64_t level =
        is_seen || may_be_hidden ? systematic_level(&inquiry->table, member, inquiry->least) : 0;
    search->saw_unsteady_excess |= is_seen && level == 0;
    if (level == 0)
        return false;
    int64_t clock_error =
        max64(inquiry->clock_error, search->set->alignment->clocks[rank_index].uncertainty);
    struct suspect suspect = {.rank_index = rank_index,
                              .circle = search->kind,
                              .by_host = search->host_times,
                              .is_hidden = !is_seen,
                              .is_of_many = search->of_a_third,
                              .is_beyond_clock_error = 2 * level > clock_error,
                              .excess = excess,
                              .steady = steady_part(&inquiry->table, member, level),
                              .on_device = max64(on_device, 0),
                              .gain = excess};
    set_timing(&suspect, search->set, inquiry->circle, &inquiry->table, member, level);
    if (suspect.steps.count == 0)
        return false;
    VEC_PUSH(*search->suspects, suspect);
    return search->is_suspect[rank_index] = true;
}

static void search_circle(struct search *search, const int_vec *circle)
{
    const struct step_set *set = search->set;
    size_t steps = set->table->judged.count;
    double share =
        search->kind == CIRCLE_OF_JOB || search->of_a_third ? WORTH_A_SECOND_LOOK : WORTH_A_LOOK;
    struct inquiry inquiry = {
        circle,
        {circle->count, set->slice_count, search->numbers, measure_excess(search, circle),
         .is_sharp = set->alignment->job->ranks.items[circle->items[0]].activity.granularity ==
                     GRANULARITY_KERNELS,
         .of_a_third = search->of_a_third, .set_aside = xcalloc(circle->count, sizeof(bool))},
        .least = (int64_t)(share * (double)set->usual_time),
        .clock_error = usual_clock_error(set, circle)};
    int64_t *on_device =
        search->host_times ? measure_excess(&(struct search){.set = set}, circle) : NULL;
    inquiry.totals = add_up(inquiry.table.cells, circle->count, steps);
    inquiry.device_totals =
        add_up(on_device ? on_device : inquiry.table.cells, circle->count, steps);
    if (!set->slices_are_steps)
        count_parts_instead(search, &inquiry.table, circle, inquiry.totals);
    bool found = true;
    for (int round = 0; found && round < MOST_ROUNDS; round++) {
        found = false;
        for (size_t m = 0; m < circle->count; m++)
            inquiry.table.set_aside[m] = search->is_suspect[circle->items[m]];
        excess_table_sort(&inquiry.table);
        for (size_t m = 0; m < circle->count; m++)
            found |= examine(search, &inquiry, m);
    }
    free(on_device);
    free(inquiry.totals);
    free(inquiry.device_totals);
    excess_table_free(&inquiry.table);
}

/* The suspect comes last, after enough of its peers to give a median. */
static int_vec beside_peers(const struct step_set *set, const struct suspect *suspect)
{
    bool *nobody = xcalloc(set->alignment->job->ranks.count, sizeof *nobody);
    int_vec circle = peers_sample(&set->peers, suspect->circle, suspect->rank_index, nobody);
    VEC_PUSH(circle, suspect->rank_index);
    free(nobody);
    return circle;
}

/* Beyond what its peers have at other times. */
static int64_t excess_by(struct search measure, const struct suspect *suspect)
{
    size_t steps = measure.set->table->judged.count;
    int_vec circle = beside_peers(measure.set, suspect);
    int64_t *cells = measure_excess(&measure, &circle);
    int64_t *totals = add_up(cells, circle.count, steps), excess = totals[circle.count - 1];
    int64_t usual = lower_median64(totals, circle.count);
    excess -= measure.of_a_third ? totals[(circle.count - 1) / 3] : usual;
    free(totals);
    free(cells);
    VEC_FREE(circle);
    return excess;
}

static int64_t idle_time(const struct step_set *set, const struct suspect *suspect)
{
    int64_t idle = 0;
    VEC_EACH (step, suspect->steps) {
        const struct breakdown *cell = &set->cells[step_set_index(set, suspect->rank_index, *step)];
        idle = min64(idle + min64(cell->parts[PART_IDLE] + cell->parts[PART_INPUT], MAX_DURATION),
                     MAX_TIME);
    }
    return idle;
}

/* How much longer than the suspect its peers stand idle in collectives. */
static int64_t peers_extra_wait(const struct step_set *set, const struct suspect *suspect)
{
    return -excess_by((struct search){set, .parts = 1U << PART_WAIT}, suspect);
}

/* Slow kernels on a device that idles much all the same need not be what limits it. They are, if
 * its peers wait for as long as they take. */
static bool is_plain(const struct step_set *set, const struct suspect *suspect)
{
    int64_t in_work =
        excess_by((struct search){set, .parts = WORK, .of_a_third = suspect->is_of_many}, suspect);
    int64_t in_spans = excess_by(
        (struct search){set, .by_spans = true, .of_a_third = suspect->is_of_many}, suspect);
    return in_spans > suspect->excess / 2 ||
           (in_work > suspect->excess / 2 &&
            (idle_time(set, suspect) < max64(in_work / 2, set->time / 20) ||
             peers_extra_wait(set, suspect) > in_work / 2));
}

static void search_circles(struct search *search)
{
    const struct step_set *set = search->set;
    search->is_suspect = suspects_by_rank(search->suspects, set);
    search->lateness = lateness_measure(set);
    search->numbers = step_numbers(set);
    /* Over so few steps a host's time says little, but nothing else shows a stage's slow host. */
    search->kind = search->host_times && !set->slices_are_steps ? CIRCLE_OF_JOB : CIRCLE_OF_STAGE;
    for (; search->kind <= (set->peers.is_pipeline ? CIRCLE_OF_JOB : CIRCLE_OF_STAGE);
         search->kind++)
        VEC_EACH (circle, set->peers.circles[search->kind].members)
            if (circle->count > 1)
                search_circle(search, circle);
    VEC_EACH (suspect, *search->suspects)
        suspect->is_plain = is_plain(set, suspect);
    lateness_free(search->lateness);
    free(search->is_suspect);
    free(search->numbers);
}

bool suspects_find(suspect_vec *suspects, const struct step_set *set)
{
    struct search search = {set, .suspects = suspects};
    bool has_devices = false;
    search_circles(&search);
    VEC_EACH (summary, set->alignment->job->ranks)
        has_devices |= summary->activity.work.count > 0;
    /* Where most ranks are slow they set the median. That is worth a second look only where their
     * kernels or loaders show it, since hosts fall behind for lesser reasons. */
    if (has_devices && suspects->count == 0 && set->slices_are_steps && !set->peers.is_pipeline) {
        search_circles(&(struct search){set, suspects, .of_a_third = true});
        VEC_EACH (suspect, *suspects)
            if (!suspect->is_plain)
                VEC_FREE(suspect->steps);
        VEC_KEEP(suspect, *suspects, suspect->steps.count);
    }
    return has_devices && (suspects->count || search.saw_unsteady_excess || set->peers.is_pipeline);
}

/* By member: its host's excess in all, with its longest step counted as its second longest. */
static int64_t *total_host_times(const struct search *search, const int_vec *circle)
{
    size_t steps = search->set->table->judged.count;
    int64_t *cells = measure_excess(search, circle);
    for (int64_t *row = cells; row < cells + circle->count * steps; row += steps) {
        sort64(row, steps);
        row[steps - 1] = row[steps - 2];
    }
    int64_t *totals = add_up(cells, circle->count, steps);
    free(cells);
    return totals;
}

/* Where all hosts are slower than their devices, the one that is behind stays behind, and only its
 * pauses show. It is no slower than the others for that. */
static void clear_hosts_like_the_rest(struct search *search, const int_vec *circle)
{
    const struct step_set *set = search->set;
    int64_t *totals = total_host_times(search, circle);
    int64_t *sorted =
        memcpy(xcalloc(circle->count, sizeof *sorted), totals, circle->count * sizeof *sorted);
    int64_t usual = lower_median64(sorted, circle->count);
    VEC_EACH (suspect, *search->suspects) {
        const int *place =
            bsearch(&suspect->rank_index, circle->items, circle->count, sizeof(int), compare_int);
        if (!place || suspect->circle != search->kind)
            continue;
        int64_t beyond = totals[place - circle->items] - usual;
        if (!suspect->is_plain &&
            (suspect->by_host || idle_time(set, suspect) > suspect->excess / 2) && beyond < usual &&
            (double)usual > WORTH_A_LOOK * (double)set->usual_time)
            VEC_FREE(suspect->steps);
    }
    VEC_KEEP(suspect, *search->suspects, suspect->steps.count);
    free(totals);
    free(sorted);
}

static int64_t excess_on_host(const struct search *search, const struct suspect *suspect)
{
    const index_vec *judged = &search->set->table->judged;
    int_vec circle = beside_peers(search->set, suspect);
    int64_t *cells = measure_excess(search, &circle), total = 0;
    VEC_EACH (step, suspect->steps)
        total = min64(total + max64(cells[(circle.count - 1) * judged->count +
                                          VEC_PARTITION(index, *judged, *index < *step)],
                                    0),
                      MAX_TIME);
    free(cells);
    VEC_FREE(circle);
    return total / (int64_t)suspect->steps.count;
}

void suspects_find_on_hosts(suspect_vec *suspects, const struct step_set *set,
                            const int64_t *host_times)
{
    struct search search = {set, suspects, .host_times = host_times};
    search_circles(&search);
    for (search.kind = 0; set->slices_are_steps && search.kind < CIRCLE_KIND_COUNT; search.kind++)
        VEC_EACH (circle, set->peers.circles[search.kind].members)
            if (circle->count > 1 && suspects->count)
                clear_hosts_like_the_rest(&search, circle);
    VEC_EACH (suspect, *suspects)
        suspect->on_host = excess_on_host(&search, suspect);
}

bool suspects_date(struct suspect *suspect, const struct step_set *set, unsigned parts)
{
    if (!set->slices_are_steps || suspect->by_host || !parts)
        return false;
    int_vec circle = beside_peers(set, suspect);
    size_t member = circle.count - 1;
    int64_t *numbers = step_numbers(set);
    struct excess_table table = {circle.count, set->slice_count, numbers,
                                 measure_excess(&(struct search){set, .parts = parts}, &circle),
                                 .set_aside = xcalloc(circle.count, sizeof(bool))};
    excess_table_sort(&table);
    int64_t level = systematic_level(&table, member, suspect->excess / 3);
    struct suspect dated = {.rank_index = suspect->rank_index};
    if (level)
        set_timing(&dated, set, &circle, &table, member, level);
    if (dated.steps.count) {
        VEC_FREE(suspect->steps);
        suspect->steps = dated.steps;
        suspect->timing = dated.timing;
    }
    excess_table_free(&table);
    free(numbers);
    VEC_FREE(circle);
    return dated.steps.count;
}

bool *suspects_in_circle(const suspect_vec *suspects, const struct step_set *set,
                         enum circle_kind kind)
{
    bool *is_suspect = xcalloc(set->alignment->job->ranks.count, sizeof *is_suspect);
    VEC_EACH (suspect, *suspects)
        is_suspect[suspect->rank_index] = suspect->circle <= kind;
    return is_suspect;
}

int64_t suspects_passing_excess(const struct step_set *set)
{
    size_t steps = set->table->judged.count;
    int64_t *worst = xcalloc(steps, sizeof *worst), *row = xcalloc(steps, sizeof *row);
    VEC_EACH (circle, set->peers.circles[CIRCLE_OF_JOB].members) {
        int64_t *cells = measure_excess(&(struct search){.set = set}, circle);
        for (size_t m = 0; m < circle->count; m++) {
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

void suspects_free(suspect_vec *suspects)
{
    VEC_EACH (suspect, *suspects)
        VEC_FREE(suspect->steps);
    VEC_FREE(*suspects);
}
