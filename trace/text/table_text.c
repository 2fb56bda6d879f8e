#include "trace/text/table_text.h"

#include <ctype.h>

#include "base/limits.h"
#include "trace/text/log_lines.h"
#include "trace/text/log_prefix.h"
#include "trace/text/rank_word.h"
#include "trace/text/table_cells.h"

#define SHORTEST_RULE 10
#define MAX_BAD_LINES 20 /* in a row, before a table counts as cut off */

enum place {
    OUTSIDE,
    IN_ROWS,
    IN_FOOTER,
};

/* The state of reading the lines that have one prefix. */
struct log_stream {
    struct log_prefix prefix;
    enum place place;
    struct table_layout layout;
    size_t table, bad_lines;
    bool has_table;
    bool has_headerless_rows; /* rows with no header, which have had their warning */
    char *last_line;          /* which titles a table that follows */
};

struct reading {
    const char *path;
    op_table_vec *tables;
    string_vec *warnings;
    struct ambiguous_labels labels;
    struct names prefixes;
    VEC(struct log_stream) streams;
    size_t line_number, kept_lines, kept_bytes;
    int recent_ranks[2]; /* in the labels of the last line and of the one before it, or -1 */
    int_vec hints;       /* by table: the rank that the lines above it suggest, or -1 */
};

static bool is_rule(struct text line)
{
    size_t length = 0;
    for (size_t i = line.length; i-- && strchr("-= ", line.bytes[i]);)
        length += line.bytes[i] != ' ';
    return length >= SHORTEST_RULE &&
           (length * 2 > line.length || text_has(line, "----------  ---") ||
            text_has(line, "---------- ---"));
}

/* False if it stopped at the limit on table lines, and so may lack labels. */
static bool find_ambiguous_labels(struct log_lines *lines, struct ambiguous_labels *labels)
{
    struct table_layout layout;
    size_t table_lines = 0;
    for (struct text line; table_lines <= MAX_TABLE_LINES && log_lines_next(lines, &line);) {
        struct text rest = line;
        log_prefix_take(&(struct ambiguous_labels){0}, &rest);
        bool is_header = table_header_read(rest, &layout) != HEADER_NONE;
        if (is_header || is_rule(rest))
            ambiguous_labels_note(labels, line, is_header);
        table_lines += is_header || (table_lines && table_line_seems_a_row(rest));
    }
    return table_lines <= MAX_TABLE_LINES;
}

static int rank_of(struct log_prefix prefix)
{
    return prefix.rank >= 0 || prefix.local >= 0 ? prefix.rank : prefix.task;
}

static struct text without_words(struct text line, size_t count)
{
    while (count--)
        take_word(&line);
    return text_trimmed(line);
}

static void end_early(struct reading *reading, struct log_stream *stream)
{
    if (stream->place == IN_ROWS)
        WARN(reading->warnings, "%s:%zu: a table breaks off here, with no closing rule.",
             reading->path, reading->line_number);
    stream->place = OUTSIDE;
}

static void begin_table(struct reading *reading, struct log_stream *stream)
{
    struct text title = without_words(text_of(stream->last_line ? stream->last_line : ""),
                                      stream->layout.words_before);
    struct log_prefix prefix = stream->prefix;
    struct text name = log_prefix_name(&reading->labels, prefix);
    struct op_table table = {.path = xstrdup(reading->path),
                             rank_of(prefix),
                             true,
                             UNKNOWN,
                             UNKNOWN,
                             .local_rank = prefix.local,
                             .node = prefix.task >= 0 ? prefix.task : prefix.name};
    if (name.length || title.length)
        table.title = make_printable(xformat("%.*s%s%.*s", (int)name.length, name.bytes,
                                             name.length && title.length ? " " : "",
                                             (int)title.length, title.bytes));
    stream->table = VEC_PUSH(*reading->tables, table);
    /* A logger labels only the first line of what it is given: the rule, or a title above it. */
    int labelled = reading->recent_ranks[reading->recent_ranks[0] < 0];
    VEC_PUSH(reading->hints, labelled >= 0 || !table.title ? labelled : rank_in_title(table.title));
    stream->has_table = true;
    stream->place = IN_ROWS;
    stream->bad_lines = 0;
    free(stream->last_line);
    stream->last_line = NULL;
}

static bool take_footer(struct op_table *table, struct text line)
{
    static const char ending[] = " time total:";
    const char *found =
        line.length ? memmem(line.bytes, line.length, ending, strlen(ending)) : NULL;
    int64_t *total =
        text_has(line, "CPU time") ? &table->self_cpu_total : &table->self_device_total;
    int64_t time =
        found ? table_time(text_trimmed(text_after(line, found - line.bytes + strlen(ending))))
              : UNKNOWN;
    if (*total == UNKNOWN)
        *total = time;
    return time != UNKNOWN;
}

/* Such as "train.py(12): main", "<built-in method ...>" or "nn.Module: Linear_0". */
static bool is_frame(struct text line)
{
    return !text_has(line, "% ") && (text_has(line, "): ") || text_has(line, "<") ||
                                     text_starts(line, "nn.Module") || text_starts(line, "..."));
}

static void take_row(struct reading *reading, struct log_stream *stream, struct text line)
{
    struct op_table *table = &reading->tables->items[stream->table];
    struct op_row row;
    if (is_rule(line)) {
        stream->place = table->rows.count || stream->bad_lines ? IN_FOOTER : IN_ROWS;
    } else if (take_footer(table, line)) {
        stream->place = IN_FOOTER;
    } else if (table_row_read(line, &stream->layout, &row)) {
        if (strcmp(row.name, STEP_ROW) == 0 && !row.on_device && row.values[VALUE_CALLS] > 0)
            table->steps = op_value_add(table->steps, row.values[VALUE_CALLS]);
        VEC_PUSH(table->rows, row);
        stream->bad_lines = 0;
    } else if (stream->layout.has_stacks && table->rows.count && !stream->bad_lines &&
               is_frame(line)) {
        char *earlier = VEC_LAST(table->rows).stack,
             *frame = make_printable(xstrndup(line.bytes, line.length));
        VEC_LAST(table->rows).stack =
            strlen(earlier) < LONGEST_LINE ? xformat("%s\n%s", earlier, frame) : xstrdup(earlier);
        free(earlier);
        free(frame);
    } else {
        WARN(reading->warnings, "%s:%zu: not a row of the table: %.*s", reading->path,
             reading->line_number, (int)min64((int64_t)line.length, 60), line.bytes);
        if (++stream->bad_lines == MAX_BAD_LINES)
            end_early(reading, stream);
    }
}

static void note_headerless_row(struct reading *reading, struct log_stream *stream,
                                struct text line)
{
    bool is_row = table_line_seems_a_row(line);
    if (is_row && !stream->has_headerless_rows) {
        WARN(reading->warnings, "%s:%zu: skipped the rows from here on, as they have no header.",
             reading->path, reading->line_number);
        reading->kept_lines++;
    }
    stream->has_table &= !is_row; /* a footer that follows is theirs */
    stream->has_headerless_rows =
        (stream->has_headerless_rows || is_row) && !text_has(line, " time total:");
}

static void take_line(struct reading *reading, struct log_stream *stream, struct text line)
{
    struct table_layout layout;
    enum header_status header = table_header_read(line, &layout);
    struct text cells = without_words(line, stream->layout.words_before);
    if (header != HEADER_NONE || stream->place == IN_ROWS) {
        reading->kept_lines++;
        reading->kept_bytes += line.length;
    }
    if (header != HEADER_NONE) {
        if (stream->place == IN_ROWS)
            WARN(reading->warnings,
                 "%s:%zu: a table begins before the last has ended. If several processes wrote at "
                 "once, their rows are mixed.",
                 reading->path, reading->line_number);
        stream->place = OUTSIDE;
        stream->layout = layout;
        stream->has_table = false;
        stream->has_headerless_rows = header == HEADER_UNKNOWN;
        if (header == HEADER_FOUND)
            begin_table(reading, stream);
        else
            WARN(reading->warnings, "%s:%zu: skipped a table with a column that is not known.",
                 reading->path, reading->line_number);
    } else if (stream->place == IN_ROWS) {
        if (cells.length)
            take_row(reading, stream, cells);
    } else if (stream->has_table && take_footer(&reading->tables->items[stream->table], cells)) {
        return;
    } else if (!is_rule(line) && (stream->place == IN_FOOTER ? cells : text_trimmed(line)).length) {
        stream->place = OUTSIDE;
        note_headerless_row(reading, stream, line);
        bool has_letters = false;
        for (size_t i = 0; i < line.length; i++)
            has_letters |= isalpha((unsigned char)line.bytes[i]) || line.bytes[i] & 0x80;
        if (has_letters) {
            free(stream->last_line);
            stream->last_line = xstrndup(line.bytes, line.length);
        }
    }
}

/* A line above a table may be any rank's, so hints count only if each table has one of its own. */
static void take_hints(struct reading *reading)
{
    int64_vec ranks = {0};
    op_table_vec *tables = reading->tables;
    for (size_t i = 0; i < reading->hints.count; i++)
        if (tables->items[i].rank < 0 && tables->items[i].local_rank < 0 &&
            reading->hints.items[i] >= 0)
            VEC_PUSH(ranks, reading->hints.items[i]);
    if (ranks.count > 1 && sort_distinct64(ranks.items, ranks.count) == tables->count) {
        for (size_t i = 0; i < reading->hints.count; i++)
            tables->items[i].rank = reading->hints.items[i];
        WARN(reading->warnings, "%s: took each table's rank from the lines above it.",
             reading->path);
    }
    VEC_FREE(ranks);
}

bool table_text_read(const char *path, op_table_vec *tables, string_vec *warnings,
                     struct error *error)
{
    struct reading reading = {path, tables, .warnings = warnings, .recent_ranks = {-1, -1}};
    struct log_lines lines;
    size_t earlier_warnings = warnings->count;
    if (!log_lines_open(&lines, path, error))
        return false;
    bool is_within_limit = find_ambiguous_labels(&lines, &reading.labels);
    log_lines_close(&lines, path, warnings, error);
    string_vec_cut(warnings, earlier_warnings);
    if (!log_lines_open(&lines, path, error)) {
        ambiguous_labels_free(&reading.labels);
        return false;
    }
    for (struct text line; log_lines_next(&lines, &line);) {
        struct log_prefix prefix = log_prefix_take(&reading.labels, &line);
        struct log_prefix key = prefix.rank < 0 ? prefix : (struct log_prefix){.rank = prefix.rank};
        size_t index =
            names_intern(&reading.prefixes, (struct text){(const char *)&key, sizeof key});
        if (index == reading.streams.count)
            VEC_PUSH(reading.streams, (struct log_stream){.prefix = prefix});
        reading.line_number = lines.number;
        take_line(&reading, &reading.streams.items[index], line);
        if (text_trimmed(line).length || rank_of(prefix) >= 0) {
            reading.recent_ranks[1] = reading.recent_ranks[0];
            reading.recent_ranks[0] = rank_of(prefix);
        }
        if (reading.streams.count > MAX_RANKS)
            input_refuse(&lines.input, "its lines have over 1,048,576 different labels");
        if (!is_within_limit || reading.kept_lines > MAX_TABLE_LINES ||
            reading.kept_bytes > MAX_NAME_BYTES)
            input_refuse(&lines.input, "its tables have over a million lines, or over 128 MiB");
    }
    VEC_EACH (stream, reading.streams) {
        end_early(&reading, stream);
        free(stream->last_line);
    }
    take_hints(&reading);
    bool read = log_lines_close(&lines, path, warnings, error);
    if (!read) {
        op_tables_free(tables);
        string_vec_cut(warnings, earlier_warnings);
    }
    VEC_FREE(reading.streams);
    VEC_FREE(reading.hints);
    names_free(&reading.prefixes);
    ambiguous_labels_free(&reading.labels);
    return read;
}

bool table_text_is_found_in(const char *path)
{
    op_table_vec tables = {0};
    string_vec warnings = {0};
    struct error error;
    bool found = table_text_read(path, &tables, &warnings, &error) && tables.count;
    op_tables_free(&tables);
    string_vec_free(&warnings);
    return found;
}
