#include "report/html/chart_data.h"

#include <inttypes.h>

#include "analysis/detail.h"
#include "analysis/overlays.h"
#include "report/common/command_line.h"
#include "report/common/heatmap.h"
#include "report/json/json_fields.h"

#define MAX_CELLS 300000
#define MAX_COLUMNS 300
#define MAX_MARKS 8

/* A strip shows one rank's step, cut into parts of one shade each. The latest ranks and a few peers
 * get fine strips, and the others coarse ones. */
#define MAX_PARTS 1800000
#define MAX_FINE_PARTS 700000
#define FINE_STRIP_PARTS 720
#define MAX_RUN_LENGTH 15

struct chart {
    const struct analysis *analysis;
    column_vec columns;
    struct interval *spans; /* by column, of its worst step */
    bool *is_fine;          /* by rank index and column */
    size_t coarse;
    cJSON **late;     /* by column: its list of arrivals */
    byte_vec *strips; /* by rank index: those of the columns that have been drawn */
    size_t drawn;
};

static int by_falling_time(const void *a, const void *b)
{
    return COMPARE(((const struct arrival *)b)->time, ((const struct arrival *)a)->time);
}

/* The columns of one window, with the step of each there. */
struct shown {
    const struct analysis *part;
    size_t first;
    index_vec steps;
};

/* By column: the arrivals that others waited longest for, each with that wait in its `time`. A wait
 * counts only as far as the rank was late itself, and did not just pass on a delay. */
static arrival_vec *find_marks(const struct shown *shown, const arrival_vec *arrivals)
{
    const struct analysis *part = shown->part;
    arrival_vec *marks = xcalloc(shown->steps.count, sizeof *marks);
    VEC_EACH (arrival, *arrivals) {
        size_t step = step_table_step_of(&part->table, arrival);
        size_t at = VEC_PARTITION(each, shown->steps, *each < step);
        if (at == shown->steps.count || shown->steps.items[at] != step)
            continue;
        int64_t skew = arrival_skew(arrival);
        int64_t own = part->lateness[arrival_rank_index(arrival) * part->table.steps.count + step];
        if (own != UNKNOWN && own < skew / 8)
            continue;
        VEC_PUSH(marks[at], (struct arrival){arrival->collective, arrival->member,
                                             own == UNKNOWN ? skew : min64(own, skew)});
        VEC_SORT(marks[at], by_falling_time);
        marks[at].count -= marks[at].count > MAX_MARKS;
    }
    return marks;
}

static void add_column(cJSON *list, const struct chart *chart, size_t index)
{
    const struct analysis *analysis = chart->analysis;
    const struct column *column = &chart->columns.items[index];
    const struct job_step *steps = analysis->table.steps.items;
    struct interval span = chart->spans[index];
    int64_t longest = 0;
    for (size_t step = column->first; step <= column->last; step++)
        longest = max64(longest, steps[step].length);
    cJSON *entry = add_entry(list);
    add_int(entry, "first", steps[column->first].number);
    add_int(entry, "last", job_step_last(&steps[column->last]));
    add_int(entry, "step", job_step_worst(&steps[column->worst]));
    cJSON_AddBoolToObject(entry, "judged", steps[column->worst].judged);
    add_int(entry, "step_ns", longest);
    add_int(entry, "span_ns", span.end - span.start);
    chart->late[index] = cJSON_AddArrayToObject(entry, "arrivals");
}

static void add_marks(const struct chart *chart, size_t index, const arrival_vec *marks)
{
    const struct analysis *analysis = chart->analysis;
    VEC_EACH (mark, *marks) {
        cJSON *arrival = add_entry(chart->late[index]);
        add_int(arrival, "rank", analysis->job->ranks.items[arrival_rank_index(mark)].rank);
        const struct call *const *calls = mark->collective->calls;
        size_t first = 0;
        for (size_t member = 0; member < collective_size(mark->collective); member++)
            first = calls[member]->start < calls[first]->start ? member : first;
        add_int(arrival, "first_rank",
                analysis->job->ranks.items[collective_rank_index(mark->collective, first)].rank);
        add_int(arrival, "at_ns", calls[mark->member]->start - chart->spans[index].start);
        add_int(arrival, "skew_ns", calls[mark->member]->start - calls[first]->start);
        add_string(arrival, "op", op_name(mark->collective->op));
        add_int(arrival, "bytes", mark->collective->bytes);
    }
}

static int by_falling_lateness(const void *a, const void *b)
{
    return COMPARE(((const int64_t *)b)[0], ((const int64_t *)a)[0]);
}

/* Half the fine strips go to the latest ranks. The others are spread over the remaining ranks. */
static void choose_fine(struct chart *chart, size_t index)
{
    const struct analysis *analysis = chart->analysis;
    size_t rank_count = analysis->ranks.count, columns = chart->columns.count;
    size_t wanted = MAX_FINE_PARTS / FINE_STRIP_PARTS / columns, late = (wanted + 1) / 2;
    int64_t(*order)[2] = xcalloc(rank_count, sizeof *order);
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        order[rank_index][0] = analysis->lateness[rank_index * analysis->table.steps.count +
                                                  chart->columns.items[index].worst];
        order[rank_index][1] = (int64_t)rank_index;
    }
    sort_array(order, rank_count, sizeof *order, by_falling_lateness);
    for (size_t i = 0; i < wanted && i < rank_count; i++) {
        size_t place = i < late || wanted >= rank_count
                           ? i
                           : late + (rank_count - late) * (i - late) / (wanted - late);
        chart->is_fine[order[place][1] * columns + index] = true;
    }
    free(order);
}

/* Run-length code: one character for each run of one shade, from '#' on, skipping '<' and '\'. */
static void add_strip(byte_vec *out, const enum shade *shades, size_t count)
{
    for (size_t at = 0, length = 1; at < count; at += length) {
        for (length = 1;
             at + length < count && length < MAX_RUN_LENGTH && shades[at + length] == shades[at];)
            length++;
        int code = '#' + (int)shades[at] * MAX_RUN_LENGTH + (int)length - 1;
        code += code >= '<';
        VEC_PUSH(*out, (char)(code + (code >= '\\')));
    }
}

/* Rounded to three significant digits. */
static void add_lateness(byte_vec *out, int64_t lateness)
{
    char text[32] = "null";
    int zeroes = 0;
    for (; lateness >= 1000; zeroes++)
        lateness = lateness < 10000 ? (lateness + 5) / 10 : lateness / 10;
    if (zeroes)
        snprintf(text, sizeof text, "%" PRId64 "e%d", lateness, zeroes);
    else if (lateness != UNKNOWN)
        snprintf(text, sizeof text, "%" PRId64, lateness);
    bytes_add(out, text_of(text));
}

/* With no layers, the strip is blank. */
static void draw_strip(struct chart *chart, size_t rank_index, size_t column,
                       const struct layers *layers)
{
    enum shade shades[FINE_STRIP_PARTS] = {SHADE_NONE};
    size_t count = chart->is_fine[rank_index * chart->columns.count + column] ? FINE_STRIP_PARTS
                                                                              : chart->coarse;
    size_t entry = chart->columns.items[column].worst;
    if (layers)
        layers_shade(layers, step_table_span(&chart->analysis->table, rank_index, entry)->device,
                     chart->spans[column], shades, count);
    bytes_add(&chart->strips[rank_index], text_of(column ? " " : ""));
    add_strip(&chart->strips[rank_index], shades, count);
}

static void skip_columns(struct chart *chart, size_t until)
{
    for (; chart->drawn < until; chart->drawn++)
        for (size_t rank_index = 0; rank_index < chart->analysis->ranks.count; rank_index++)
            draw_strip(chart, rank_index, chart->drawn, NULL);
}

static void draw_columns(const struct analysis *part, void *context)
{
    struct chart *chart = context;
    struct shown shown = {.part = part};
    for (size_t column = chart->drawn; column < chart->columns.count; column++) {
        size_t step = detail_step_of(part, chart->analysis, chart->columns.items[column].worst);
        if (step == NO_STEP && shown.steps.count)
            break;
        shown.first = shown.steps.count ? shown.first : column;
        if (step != NO_STEP)
            VEC_PUSH(shown.steps, step);
    }
    if (shown.steps.count == 0)
        return;
    skip_columns(chart, shown.first);
    size_t rank_count = part->ranks.count;
    arrival_vec arrivals = arrivals_in(part->alignment, &(struct step_range){0});
    arrival_vec *marks = find_marks(&shown, &arrivals);
    for (size_t i = 0; i < shown.steps.count; i++) {
        add_marks(chart, shown.first + i, &marks[i]);
        VEC_FREE(marks[i]);
    }
    struct rank_waits *waits = waits_by_rank(&arrivals, rank_count);
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        struct layers layers =
            layers_make(part->ranks.items[rank_index].summary, &waits[rank_index]);
        for (size_t i = 0; i < shown.steps.count; i++)
            draw_strip(chart, rank_index, shown.first + i, &layers);
        layers_free(&layers);
    }
    chart->drawn += shown.steps.count;
    waits_free(waits, rank_count);
    free(marks);
    VEC_FREE(arrivals);
    VEC_FREE(shown.steps);
}

static void add_rank_rows(cJSON *lateness, cJSON *strips, const struct chart *chart,
                          size_t rank_index)
{
    byte_vec numbers = {0}, *text = &chart->strips[rank_index];
    VEC_PUSH(numbers, '[');
    VEC_EACH (column, chart->columns) {
        bytes_add(&numbers, text_of(column > chart->columns.items ? "," : ""));
        add_lateness(&numbers, heatmap_lateness(chart->analysis, rank_index, column));
    }
    bytes_add(&numbers, (struct text){"]", 2});
    VEC_PUSH(*text, 0);
    cJSON_AddItemToArray(lateness, cJSON_CreateRaw(numbers.items));
    cJSON_AddItemToArray(strips, cJSON_CreateString(text->items));
    VEC_FREE(numbers);
    VEC_FREE(*text);
}

void chart_data_add(cJSON *root, const struct analysis *analysis)
{
    int64_t rank_count = (int64_t)analysis->ranks.count;
    struct chart chart = {
        analysis, .columns = heatmap_columns(
                      analysis, max64(min64(MAX_CELLS / rank_count, MAX_COLUMNS), 1), false)};
    size_t columns = chart.columns.count;
    chart.spans = xcalloc(columns, sizeof *chart.spans);
    chart.is_fine = xcalloc(rank_count * columns, sizeof(bool));
    chart.coarse =
        max64(min64(MAX_PARTS / max64(rank_count * (int64_t)columns, 1), FINE_STRIP_PARTS), 1);
    chart.late = xcalloc(columns, sizeof(cJSON *));
    chart.strips = xcalloc(rank_count, sizeof *chart.strips);
    cJSON *list = cJSON_AddArrayToObject(root, "columns");
    index_vec entries = {0};
    for (size_t i = 0; i < columns; i++) {
        VEC_PUSH(entries, chart.columns.items[i].worst);
        struct interval span = overlays_time_of(analysis, VEC_LAST(entries), VEC_LAST(entries));
        chart.spans[i] = span.start < span.end ? span : (struct interval){0, 1};
        choose_fine(&chart, i);
        add_column(list, &chart, i);
    }
    detail_visit(analysis, &entries, draw_columns, &chart);
    skip_columns(&chart, columns);
    cJSON *lateness = cJSON_AddArrayToObject(root, "lateness_ns"),
          *strips = cJSON_AddArrayToObject(root, "strips");
    for (int64_t rank_index = 0; rank_index < rank_count; rank_index++)
        add_rank_rows(lateness, strips, &chart, rank_index);
    char *inputs = command_line_inputs(analysis->job);
    add_string(root, "inputs", inputs);
    add_int(root, "full_scale_ns", heatmap_full_scale(analysis));
    free(inputs);
    free(chart.late);
    free(chart.strips);
    free(chart.spans);
    free(chart.is_fine);
    VEC_FREE(chart.columns);
    VEC_FREE(entries);
}
