#include "analysis/windows/run_table.h"

#include <math.h>

#define CELL_COST 512 /* bytes, with all that the tests make of it */
/* With fewer, a pause that costs MIN_GAIN of the run would not outlast its row's other steps. */
#define MIN_ROWS 100
#define MAX_ROWS 4096

enum cell_worth {
    CELL_ABSENT,
    CELL_SHOWN, /* of a step that is not judged, or in which the rank lost a record */
    CELL_JUDGED
};

/* Sums over the steps of the greatest worth. */
struct run_cell {
    struct step_span span;
    int64_t lateness;
    double parts[PART_COUNT], communication, host[HOST_MEASURE_COUNT];
    uint32_t count, host_counts[HOST_MEASURE_COUNT];
    enum cell_worth worth;
};

struct run_row {
    struct job_step step;
    size_t judged;
    double length;          /* of the judged steps; or else of the first */
    int64_t worst_lateness; /* of the step whose spans it has */
    struct run_cell *cells; /* by rank index */
};

void run_table_start(struct run_table *table, size_t rank_count)
{
    int64_t rows = (int64_t)(series_window_size() / CELL_COST / rank_count);
    *table =
        (struct run_table){rank_count, .most_rows = (size_t)min64(max64(rows, MIN_ROWS), MAX_ROWS)};
}

static void join_cell(struct run_cell *cell, const struct run_cell *more, bool takes_span)
{
    struct step_span span = takes_span ? more->span : cell->span;
    if (more->worth > cell->worth) {
        *cell = *more;
    } else if (more->worth == cell->worth) {
        for (int part = 0; part < PART_COUNT; part++)
            cell->parts[part] += more->parts[part];
        for (int i = 0; i < HOST_MEASURE_COUNT; i++) {
            cell->host[i] += more->host[i];
            cell->host_counts[i] += more->host_counts[i];
        }
        cell->communication += more->communication;
        cell->count += more->count;
        cell->lateness = max64(cell->lateness, more->lateness);
    }
    cell->span = span;
}

static void join_rows(const struct run_table *table, struct run_row *row,
                      const struct run_row *more)
{
    bool is_worse = more->judged && (!row->judged || more->worst_lateness > row->worst_lateness);
    struct job_step *step = &row->step;
    step->worst_number = job_step_worst(is_worse ? &more->step : step);
    step->last_number = job_step_last(&more->step);
    step->more += 1 + more->step.more;
    step->arrivals += more->step.arrivals;
    step->ranks = step->ranks > more->step.ranks ? step->ranks : more->step.ranks;
    if (!more->judged)
        return;
    step->judged = true;
    row->length = (row->judged ? row->length : 0) + more->length;
    row->judged += more->judged;
    row->worst_lateness = is_worse ? more->worst_lateness : row->worst_lateness;
    for (size_t rank_index = 0; rank_index < table->rank_count; rank_index++)
        join_cell(&row->cells[rank_index], &more->cells[rank_index], is_worse);
}

/* Returns whether it needs a row of its own. */
static bool join_to_last(struct run_table *table, const struct run_row *row)
{
    struct run_row *last = table->rows.count ? &VEC_LAST(table->rows) : NULL;
    bool joins =
        last &&
        (table->source == STEPS_NONE ||
         (table->per_row &&
          (!row->judged || (last->judged && last->judged + row->judged <= table->per_row))));
    if (joins)
        join_rows(table, last, row);
    return !joins;
}

static void halve(struct run_table *table)
{
    size_t count = table->rows.count;
    table->per_row = table->per_row ? 2 * table->per_row : 1;
    table->rows.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct run_row row = table->rows.items[i];
        if (join_to_last(table, &row))
            table->rows.items[table->rows.count++] = row;
        else
            free(row.cells);
    }
}

static struct run_cell cell_of(const struct analysis *window, const struct step_set *set,
                               size_t rank_index, size_t step)
{
    size_t index = step_set_index(set, rank_index, step);
    const struct step_span *span = step_table_span(set->table, rank_index, step);
    /* Without steps the row is a sum, which must leave nothing out. */
    bool counts = set->table->steps.items[step].judged &&
                  (set->table->source == STEPS_NONE || !set->lacks_call[index]);
    struct run_cell cell = {*span, window->lateness[index],
                            .communication = (double)set->cells[index].communication, .count = 1,
                            .worth = !step_span_is_present(span) ? CELL_ABSENT
                                     : counts                    ? CELL_JUDGED
                                                                 : CELL_SHOWN};
    for (int part = 0; part < PART_COUNT; part++)
        cell.parts[part] = (double)set->cells[index].parts[part];
    return cell;
}

static void add_host_times(struct run_cell *cell, struct host_cell host)
{
    for (int i = 0; i < HOST_MEASURE_COUNT; i++) {
        cell->host_counts[i] = !isnan(host.times[i]);
        cell->host[i] = isnan(host.times[i]) ? 0 : host.times[i];
    }
}

void run_table_add(struct run_table *table, const struct analysis *window,
                   const struct step_set *set, const struct measures *measures)
{
    struct run_cell *cells = NULL;
    size_t judged = 0;
    table->source = window->table.source;
    VEC_EACH (step, window->table.steps) {
        if (!step->chosen)
            continue;
        cells = cells ? cells : xcalloc(table->rank_count, sizeof *cells);
        struct run_row row = {*step, step->judged, (double)step->length, UNKNOWN, cells};
        for (size_t rank_index = 0; rank_index < table->rank_count; rank_index++) {
            cells[rank_index] = cell_of(window, set, rank_index, step - window->table.steps.items);
            row.worst_lateness = max64(row.worst_lateness, cells[rank_index].lateness);
            if (measures && step->judged)
                add_host_times(&cells[rank_index],
                               measure_host_cell(measures, (int)rank_index, judged));
        }
        judged += step->judged;
        table->chosen++;
        if (!join_to_last(table, &row))
            continue;
        VEC_PUSH(table->rows, row);
        cells = NULL;
        while (table->rows.count > table->most_rows)
            halve(table);
    }
    free(cells);
    table->judged += judged;
    table->warm_up += window->table.warm_up;
    table->unsampled += window->table.unsampled;
}

static void finish_cell(const struct run_table *table, const struct run_cell *cell, size_t index,
                        struct analysis *run, struct row_details *details)
{
    bool is_sum = table->source == STEPS_NONE;
    double count = is_sum ? 1 : cell->count;
    for (int part = 0; part < PART_COUNT; part++)
        run->cells[index].parts[part] =
            min64(to_time(cell->parts[part] / count), MAX_TIME / PART_COUNT);
    run->cells[index].communication = to_time(cell->communication / count);
    for (int i = 0; i < HOST_MEASURE_COUNT; i++)
        details->host_cells[index].times[i] =
            cell->host_counts[i] ? cell->host[i] / (is_sum ? 1 : cell->host_counts[i]) : NAN;
    details->lacks_call[index] = cell->worth != CELL_JUDGED;
    run->lateness[index] = cell->lateness;
}

static void finish_rank(const struct run_table *table, size_t rank_index, struct analysis *run,
                        struct row_details *details)
{
    int64_t reached = INT64_MIN;
    VEC_EACH (row, table->rows) {
        size_t index = rank_index * table->rows.count + (size_t)(row - table->rows.items);
        struct step_span span = row->cells[rank_index].span;
        finish_cell(table, &row->cells[rank_index], index, run, details);
        span.device.start = max64(span.device.start, reached);
        run->table.spans[index] =
            step_span_is_present(&span) ? span : (struct step_span){.device = {reached, reached}};
        reached = run->table.spans[index].device.end;
    }
}

/* A last row of few steps would weigh as much as the others. */
static void join_short_row(struct run_table *table)
{
    struct run_row *last = table->rows.count > 1 ? &VEC_LAST(table->rows) : NULL;
    if (!last || !last[-1].judged || 2 * last->judged >= table->per_row)
        return;
    join_rows(table, last - 1, last);
    free(last->cells);
    table->rows.count--;
}

struct row_details run_table_finish(struct run_table *table, struct analysis *run)
{
    join_short_row(table);
    size_t count = table->rank_count * table->rows.count;
    struct row_details details = {xcalloc(count, sizeof(struct host_cell)),
                                  .lacks_call = xcalloc(count, sizeof(bool))};
    run->table =
        (struct step_table){table->source, .spans = xcalloc(count, sizeof(struct step_span)),
                            .warm_up = table->warm_up, table->unsampled};
    run->steps_in_entry = table->per_row;
    run->cells = xcalloc(count, sizeof *run->cells);
    run->lateness = xcalloc(count, sizeof *run->lateness);
    for (size_t rank_index = 0; rank_index < table->rank_count; rank_index++)
        finish_rank(table, rank_index, run, &details);
    VEC_EACH (row, table->rows) {
        size_t steps = table->source == STEPS_NONE || !row->judged ? 1 : row->judged;
        row->step.length = to_time(row->length / (double)steps);
        size_t index = VEC_PUSH(run->table.steps, row->step);
        if (row->judged) {
            VEC_PUSH(run->table.judged, index);
            VEC_PUSH(details.counts, steps);
        }
        free(row->cells);
    }
    VEC_FREE(table->rows);
    return details;
}

void row_details_free(struct row_details *details)
{
    free(details->host_cells);
    free(details->lacks_call);
    VEC_FREE(details->counts);
}

static void widen(struct row_sums *sums, size_t per_row)
{
    for (sums->per_row += !sums->per_row; sums->per_row < per_row; sums->per_row *= 2) {
        for (size_t i = 1; i < sums->sums.count; i++)
            sums->sums.items[i / 2] = sums->sums.items[i] + (i % 2 ? sums->sums.items[i / 2] : 0);
        sums->sums.count = (sums->sums.count + 1) / 2;
    }
}

void row_sums_add(struct row_sums *sums, const struct run_table *table, size_t step, double value)
{
    size_t ordinal = table->source == STEPS_NONE ? 0 : table->judged + step;
    /* The table will be at least as coarse once it has this step. */
    while (!sums->per_row || ordinal / sums->per_row >= table->most_rows)
        widen(sums, 2 * sums->per_row);
    while (sums->sums.count <= ordinal / sums->per_row)
        VEC_PUSH(sums->sums, 0);
    sums->sums.items[ordinal / sums->per_row] += value;
}

void row_sums_add_means(struct row_sums *sums, const struct run_table *table,
                        const index_vec *counts, double *means)
{
    widen(sums, table->per_row);
    for (size_t i = 0; i < sums->sums.count && counts->count; i++) {
        size_t row = i < counts->count ? i : counts->count - 1;
        means[row] += sums->sums.items[i] / (double)counts->items[row];
    }
}
