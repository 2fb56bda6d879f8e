#include "watch/views/screen.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "report/common/format.h"

#define CHART_ROWS 3
#define LABEL_COLUMNS 9 /* of "999.9 ms " */
#define MAX_MAP_ROWS 16
#define MIN_TEXT_ROWS 6

#define BOLD "1"
#define FAINT "2"
#define RED "1;31"
#define YELLOW "33"
#define GREEN "32"

/* Counts rows, and cuts each at the screen's edge. Without `out` it only counts. */
struct pen {
    FILE *out;
    const struct screen *screen;
    int row, column, end_row;
};

/* Outside ASCII and the chart's blocks, a character may take two columns. */
static int columns_of(struct text letter)
{
    return letter.length > 2 && !text_starts(letter, "\xe2\x96") ? 2 : 1;
}

/* Control characters, of C1 too, and what is no UTF-8 become '?'. */
static void put_text(struct pen *pen, const char *colour, struct text text)
{
    bool writes = pen->out && pen->row < pen->end_row,
         paints = writes && colour && pen->screen->in_colour;
    if (paints)
        fprintf(pen->out, "\033[%sm", colour);
    while (text.length) {
        struct text letter = {text.bytes, utf8_length(text)};
        unsigned char first = (unsigned char)text.bytes[0];
        text = text_after(text, letter.length ? letter.length : 1);
        if (!letter.length || first < ' ' || first == 0x7f ||
            (first == 0xc2 && (unsigned char)letter.bytes[1] < 0xa0))
            letter = text_of("?");
        pen->column += columns_of(letter);
        if (writes && pen->column <= pen->screen->columns)
            fwrite(letter.bytes, 1, letter.length, pen->out);
    }
    if (paints)
        fputs("\033[0m", pen->out);
}

__attribute__((format(printf, 3, 4))) static void put(struct pen *pen, const char *colour,
                                                      const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_text(pen, colour, text_of(text));
}

/* Erasing at the last column would take its character too, and a line feed in the last row would
 * scroll. */
static void end_row(struct pen *pen)
{
    if (pen->out && pen->row < pen->end_row)
        fprintf(pen->out, "%s%s", pen->column < pen->screen->columns ? "\033[K" : "",
                pen->row + 1 < pen->screen->rows ? "\r\n" : "");
    pen->row += pen->row < pen->end_row;
    pen->column = 0;
}

static const char *colour_of(const struct watch_state *state)
{
    return state->is_hung || state->trouble.has_crashed || state->verdict == VERDICT_STRAGGLER ? RED
           : state->findings.count || state->verdict == VERDICT_INCONCLUSIVE || state->trouble.text
               ? YELLOW
               : GREEN;
}

static void draw_title(struct pen *pen, const struct watch_state *state)
{
    put(pen, colour_of(state), "%s",
        state->run ? watch_status_name(state->status) : "ddptrace watch");
    if (state->step != UNKNOWN)
        put(pen, NULL, "  step %" PRId64, state->step);
    if (state->step_time != UNKNOWN)
        put(pen, BOLD, "  %s a step", format_duration(state->step_time).text);
    if (state->run)
        put(pen, NULL, "  %zu rank%s  run %s", state->ranks.count, plural(state->ranks.count),
            state->run);
    if (state->data_age >= 3 * SECOND)
        put(pen, YELLOW, "  last data %" PRId64 " s ago", state->data_age / SECOND);
    end_row(pen);
}

/* The axis starts at 0, so that noise looks small. */
static void draw_history(struct pen *pen, const struct watch_state *state, int rows)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t count = (size_t)min64((int64_t)state->history.count,
                                 max64(pen->screen->columns - LABEL_COLUMNS, 0));
    const struct trend_point *points = state->history.items + state->history.count - count;
    double top = 1;
    for (size_t i = 0; i < count; i++)
        top = fmax(top, points[i].step_time);
    for (int row = rows; row--;) {
        put(pen, FAINT, "%*s ", LABEL_COLUMNS - 1,
            row + 1 == rows ? format_time(top).text
            : row == 0      ? "0"
                            : "");
        for (size_t i = 0; i < count; i++) {
            int eighths =
                (int)stats_clamp(round(8 * (points[i].step_time / top * rows - row)), 0, 8);
            if (pen->screen->in_unicode)
                put_text(pen, NULL, text_of(blocks[eighths]));
            else
                put_text(pen, NULL, (struct text){&" __..::##"[eighths], 1});
        }
        end_row(pen);
    }
}

/* Breaks lines at a space, and keeps their indent. If rows run out, the last says so. */
static void draw_text(struct pen *pen, const char *text, const char *colour)
{
    size_t width = (size_t)pen->screen->columns;
    const char *paint = colour;
    for (size_t indent = 0; *text && pen->row < pen->end_row;) {
        size_t length = strcspn(text, "\n"), own = strspn(text, " ");
        if (indent + length > width) {
            const char *space = memrchr(text, ' ', width + 1 - indent);
            length = space && space > text + own ? (size_t)(space - text) : length;
        }
        if (pen->row + 1 == pen->end_row && text[length] && paint != colour) {
            put(pen, FAINT, "  ... a taller window shows more");
        } else {
            put(pen, NULL, "%*s", (int)indent, "");
            put_text(pen, paint, (struct text){text, length});
        }
        end_row(pen);
        bool goes_on = text[length] == ' ';
        paint = goes_on ? paint : length == 0 ? colour : NULL;
        indent = !goes_on ? 0 : indent ? indent : (size_t)min64((int64_t)own, (int64_t)width / 4);
        text += length + (text[length] != 0);
    }
}

/* From least to most urgent. A cell of several ranks shows the most urgent. */
static const struct mark {
    char letter;
    const char *colour, *meaning;
} marks[] = {{'e', FAINT, "ended"},    {'-', FAINT, "not compared"}, {'.', FAINT, "on time"},
             {':', NULL, "5% late"},   {'+', YELLOW, "10% late"},    {'*', YELLOW, "20% late"},
             {'?', YELLOW, "no data"}, {'S', RED, "straggler"},      {'H', RED, "hangs the job"}};

static size_t mark_of(const struct watch_rank *rank)
{
    return rank->is_culprit                     ? 8
           : rank->is_straggler                 ? 7
           : rank->is_silent || !rank->has_file ? 6
           : rank->has_ended                    ? 0
           : isnan(rank->lateness)
               ? 1
               : 2 + (rank->lateness >= 0.05) + (rank->lateness >= 0.1) + (rank->lateness >= 0.2);
}

/* Cells come in blocks of eight, as hosts mostly do, and a row holds a power of two. */
struct map {
    size_t cells_in_row, ranks_in_cell;
    int rows, label;
};

static struct map map_for(size_t ranks, int columns, int most_rows)
{
    struct map map = {1, 1, .label = snprintf(NULL, 0, "%zu", ranks)};
    while ((int)(2 * map.cells_in_row + map.cells_in_row / 4) + map.label <= columns)
        map.cells_in_row *= 2;
    while (ranks > map.cells_in_row * map.ranks_in_cell * (size_t)most_rows)
        map.ranks_in_cell *= 2;
    size_t in_row = map.cells_in_row * map.ranks_in_cell;
    map.rows = (int)((ranks + in_row - 1) / in_row);
    return map;
}

/* Of the marks that are shown, as many as fit, from the most urgent on. */
static void draw_legend(struct pen *pen, const bool is_shown[COUNT_OF(marks)], size_t ranks_in_cell)
{
    if (ranks_in_cell > 1)
        put(pen, FAINT, "worst of %zu ranks:  ", ranks_in_cell);
    for (size_t i = COUNT_OF(marks); i--;)
        if (is_shown[i] && pen->column + 2 + (int)strlen(marks[i].meaning) <= pen->screen->columns)
            put(pen, FAINT, "%c %s  ", marks[i].letter, marks[i].meaning);
    end_row(pen);
}

static void draw_map(struct pen *pen, const struct watch_state *state, struct map map)
{
    bool is_shown[COUNT_OF(marks)] = {0};
    for (size_t first = 0, cell = 0; first < state->ranks.count; first += map.ranks_in_cell) {
        size_t worst = 0;
        for (size_t rank = first; rank < first + map.ranks_in_cell && rank < state->ranks.count;
             rank++)
            worst = (size_t)max64((int64_t)worst, (int64_t)mark_of(&state->ranks.items[rank]));
        is_shown[worst] = true;
        if (cell == 0)
            put(pen, FAINT, "%*zu", map.label, first);
        put(pen, marks[worst].colour, "%s%c", cell % 8 ? "" : " ", marks[worst].letter);
        cell = (cell + 1) % map.cells_in_row;
        if (cell == 0 || first + map.ranks_in_cell >= state->ranks.count)
            end_row(pen);
    }
    draw_legend(pen, is_shown, map.ranks_in_cell);
}

static int rows_of(const struct screen *screen, const char *text)
{
    struct pen counter = {NULL, screen, .end_row = INT32_MAX};
    draw_text(&counter, text, NULL);
    return counter.row;
}

/* The newest that fit. */
static void draw_events(struct pen *pen, const string_vec *events)
{
    size_t first = events->count;
    for (int left = pen->end_row - pen->row - 1; first; first--) {
        left -= rows_of(pen->screen, events->items[first - 1]);
        if (left < 0)
            break;
    }
    if (first < events->count)
        end_row(pen);
    for (size_t i = first; i < events->count; i++)
        draw_text(pen, events->items[i], FAINT);
}

void screen_take_events(struct screen *screen, const struct watch_state *state)
{
    string_vec *events = &screen->events;
    VEC_EACH (event, state->events) {
        if (events->count == SCREEN_EVENTS) {
            free(events->items[0]);
            memmove(events->items, events->items + 1, --events->count * sizeof *events->items);
        }
        struct short_text time = format_time_of_day(clock_now_ns(CLOCK_REALTIME));
        VEC_PUSH(*events, xformat("%s %s%s", strchr(time.text, 'T') + 1,
                                  event->kind == EVENT_WARNING ? "warning: " : "", event->text));
    }
}

/* The text comes first: the chart and the map shrink, and then go, to leave it room. */
void screen_draw(FILE *out, const struct screen *screen, const struct watch_state *state)
{
    char *text = state_describe(state);
    struct pen pen = {out, screen, .end_row = screen->rows};
    int left = screen->rows - 2,
        least_text = (int)min64(rows_of(screen, text), max64(MIN_TEXT_ROWS, left * 3 / 5));
    int spare = left - least_text;
    int chart = !state->history.count || spare < 1 ? 0 : spare >= CHART_ROWS + 6 ? CHART_ROWS : 1;
    int map_rows = (int)min64(spare - chart - 2, MAX_MAP_ROWS);
    struct map map =
        map_rows > 0 ? map_for(state->ranks.count, screen->columns, map_rows) : (struct map){0};

    fputs("\033[H", out);
    draw_title(&pen, state);
    if (chart)
        draw_history(&pen, state, chart);
    if (screen->rows > 3)
        end_row(&pen);
    pen.end_row = screen->rows - (map.rows ? map.rows + 2 : 0);
    draw_text(&pen, text, colour_of(state));
    pen.end_row = screen->rows;
    if (map.rows) {
        end_row(&pen);
        draw_map(&pen, state, map);
    }
    draw_events(&pen, &screen->events);
    if (pen.row < screen->rows)
        fputs("\033[J", out);
    free(text);
}
