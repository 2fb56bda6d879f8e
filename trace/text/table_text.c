#include "trace/text/table_text.h"

#include <ctype.h>

#include "base/limits.h"
#include "trace/text/log_lines.h"
#include "trace/text/rank_word.h"
#include "trace/text/table_cells.h"
#include "trace/text/table_prefixes.h"

#define FOOTER_WORDS " time total:"
#define TOO_LARGE "its tables have over a million lines, or over 128 MiB"
#define TOO_MANY_LABELS "its lines have over a million different labels"
#define SHORTEST_RULE 10
#define MAX_BAD_LINES 20 /* in a row, before a table counts as cut off */

enum place {
    OUTSIDE,
    IN_ROWS,
    IN_FOOTER,
};

/* Who wrote a line. */
struct writer {
    struct log_prefix prefix;
    const struct table_label *label; /* or NULL */
};

/* The state of reading the lines of one writer. */
struct log_stream {
    struct writer writer;
    enum place place;
    struct table_layout layout;
    size_t table, bad_lines;
    bool has_table;
    bool has_headerless_rows; /* rows with no header, which have had their warning */
    char *last_line;          /* which titles a table that follows */
    size_t last_line_number;
};

struct reading {
    const char *path;
    op_table_vec *tables;
    string_vec *warnings;
    struct table_prefixes prefixes;
    struct names writers;
    byte_vec labelled_line;
    struct text header_prefix; /* of the line that is being read */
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

/* The first test spares most lines of a long log the second. */
static bool seems_a_row(struct text line)
{
    return memchr(line.bytes, '%', line.length) && table_line_seems_a_row(line);
}

/* What a JSON record says of its writer becomes a prefix like any other. */
static bool next_line(struct reading *reading, struct log_lines *lines, struct text *line)
{
    if (!log_lines_next(lines, line))
        return false;
    struct text name = lines->writer.name;
    if (!name.length && lines->writer.rank < 0)
        return true;
    char rank[32] = " ";
    if (lines->writer.rank >= 0)
        snprintf(rank, sizeof rank, " [rank%d]:", lines->writer.rank);
    reading->labelled_line.count = 0;
    name.length = min64((int64_t)name.length, LONGEST_PREFIX / 2);
    bytes_add(&reading->labelled_line, name);
    bytes_add(&reading->labelled_line, text_of(rank));
    bytes_add(&reading->labelled_line, *line);
    *line = text_in(&reading->labelled_line);
    return true;
}

/* The first pass. False if the log has no line of a table, or too many. */
static bool learn_prefixes(struct reading *reading, struct log_lines *lines)
{
    struct table_prefixes *prefixes = &reading->prefixes;
    struct table_layout layout;
    size_t table_lines = 0;
    bool has_rows = false;
    for (struct text line; next_line(reading, lines, &line);) {
        if (table_header_read(line, &layout) != HEADER_NONE) {
            line.length = layout.prefix_length;
            take_progress_bar(&line);
            table_prefixes_note(prefixes, LINE_HEADER, line);
            table_lines++;
        } else if (seems_a_row(line)) {
            has_rows = true;
            table_lines += table_lines > 0;
            if (prefixes->noted.count)
                table_prefixes_note(prefixes, LINE_ROW, line);
        } else if (prefixes->noted.count && (is_rule(line) || text_has(line, FOOTER_WORDS))) {
            table_prefixes_note(prefixes, is_rule(line) ? LINE_RULE : LINE_FOOTER, line);
        }
        if (table_lines > MAX_TABLE_LINES || prefixes->noted.count > MAX_NAME_BYTES) {
            input_refuse(&lines->input, TOO_LARGE);
            return false;
        }
    }
    if (!table_prefixes_learn(prefixes)) {
        input_refuse(&lines->input, TOO_MANY_LABELS);
        return false;
    }
    return table_lines || has_rows;
}

/* Leaves the line without its prefix, and without a progress bar that had not ended its line. */
static struct writer take_writer(const struct reading *reading, struct text *line)
{
    struct writer writer = {.prefix = NO_PREFIX};
    struct text start = *line, rest = start;
    if (take_progress_bar(&start)) {
        rest = start;
        writer.label = table_prefixes_take(&reading->prefixes, &rest);
    }
    if (!writer.label) {
        rest = start = *line;
        writer.label = table_prefixes_take(&reading->prefixes, &rest);
    }
    *line = rest;
    writer.prefix = log_labels_take(line);
    if (writer.label) {
        log_prefix_read((struct text){start.bytes, rest.bytes - start.bytes}, &writer.prefix);
        writer.prefix.rank = writer.prefix.rank < 0 ? writer.label->rank : writer.prefix.rank;
        writer.prefix.task = writer.prefix.task < 0 ? writer.label->task : writer.prefix.task;
    }
    return writer;
}

static struct log_stream *stream_of(struct reading *reading, struct writer writer)
{
    const intptr_t key[] = {writer.prefix.rank, writer.prefix.local, writer.prefix.task,
                            (intptr_t)writer.label};
    size_t index = names_intern(&reading->writers, (struct text){(const char *)key, sizeof key});
    if (index == reading->streams.count)
        VEC_PUSH(reading->streams, (struct log_stream){.writer = writer});
    return &reading->streams.items[index];
}

static int rank_of(struct log_prefix prefix)
{
    return prefix.rank >= 0 || prefix.local >= 0 ? prefix.rank : prefix.task;
}

static void end_early(struct reading *reading, struct log_stream *stream)
{
    if (stream->place == IN_ROWS)
        WARN(reading->warnings, "%s:%zu: a table breaks off here, with no closing rule.",
             reading->path, reading->line_number);
    stream->place = OUTSIDE;
}

/* A title's prefix may differ from its table's, as by the number of the line that logged it. */
static struct text title_of(const struct reading *reading, const struct log_stream *stream)
{
    const struct log_stream *plain = reading->streams.items;
    const struct table_label *label = stream->writer.label;
    struct text title = text_of(plain->last_line ? plain->last_line : "");
    if (!label || label->name[0] || rank_of(stream->writer.prefix) >= 0 ||
        plain->last_line_number < stream->last_line_number ||
        !table_prefix_take_alike(reading->header_prefix, &title))
        title = text_of(stream->last_line ? stream->last_line : "");
    return text_trimmed(title);
}

static void begin_table(struct reading *reading, struct log_stream *stream)
{
    const struct table_label *label = stream->writer.label;
    struct log_prefix prefix = stream->writer.prefix;
    struct text title = title_of(reading, stream), name = text_of(label ? label->name : "");
    struct op_table table = {.path = xstrdup(reading->path),
                             rank_of(prefix),
                             true,
                             UNKNOWN,
                             UNKNOWN,
                             .local_rank = prefix.local,
                             .node = prefix.task >= 0 ? prefix.task
                                     : label          ? label->node
                                                      : -1};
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
    stream->last_line_number = reading->line_number;
}

static bool take_footer(struct op_table *table, struct text line)
{
    static const char ending[] = FOOTER_WORDS;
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
    bool is_row = seems_a_row(line);
    if (is_row && !stream->has_headerless_rows) {
        WARN(reading->warnings, "%s:%zu: skipped the rows from here on, as they have no header.",
             reading->path, reading->line_number);
        reading->kept_lines++;
    }
    stream->has_table &= !is_row; /* a footer that follows is theirs */
    stream->has_headerless_rows =
        (stream->has_headerless_rows || is_row) && !text_has(line, FOOTER_WORDS);
}

static void take_line(struct reading *reading, struct log_stream *stream, struct text line)
{
    struct table_layout layout;
    enum header_status header = table_header_read(line, &layout);
    struct text cells = text_trimmed(line);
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
        if (text_trimmed((struct text){line.bytes, layout.prefix_length}).length > LONGEST_PREFIX)
            WARN(reading->warnings, "%s:%zu: a prefix of over %d bytes stays in the rows' names.",
                 reading->path, reading->line_number, LONGEST_PREFIX);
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
    } else if (!is_rule(line) && cells.length) {
        stream->place = OUTSIDE;
        note_headerless_row(reading, stream, line);
        bool has_letters = false;
        for (size_t i = 0; i < line.length && !has_letters; i++)
            has_letters |= isalpha((unsigned char)line.bytes[i]) || line.bytes[i] & 0x80;
        if (has_letters) {
            free(stream->last_line);
            stream->last_line = xstrndup(line.bytes, line.length);
            stream->last_line_number = reading->line_number;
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

/* The second pass. The first stream is that of lines with no label. */
static void read_tables(struct reading *reading, struct log_lines *lines)
{
    struct writer writer = {.prefix = NO_PREFIX};
    stream_of(reading, writer);
    for (struct text line; next_line(reading, lines, &line);) {
        struct text whole = line;
        struct writer own = take_writer(reading, &line);
        const struct log_stream *plain = reading->streams.items;
        /* A bare counter looks like the name of a row, in a table that has no prefix. */
        if (own.label && own.label->is_blank && plain->place == IN_ROWS &&
            stream_of(reading, own)->place != IN_ROWS && table_line_seems_a_row(whole))
            own = (struct writer){.prefix = NO_PREFIX}, line = whole;
        if (!lines->continues || own.label || own.prefix.rank >= 0 || own.prefix.local >= 0 ||
            own.prefix.task >= 0)
            writer = own;
        reading->line_number = lines->number;
        reading->header_prefix = (struct text){whole.bytes, whole.length - line.length};
        take_line(reading, stream_of(reading, writer), line);
        if (text_trimmed(line).length || rank_of(writer.prefix) >= 0) {
            reading->recent_ranks[1] = reading->recent_ranks[0];
            reading->recent_ranks[0] = rank_of(writer.prefix);
        }
        if (reading->streams.count > MAX_RANKS)
            input_refuse(&lines->input, TOO_MANY_LABELS);
        if (reading->kept_lines > MAX_TABLE_LINES || reading->kept_bytes > MAX_NAME_BYTES)
            input_refuse(&lines->input, TOO_LARGE);
    }
    VEC_EACH (stream, reading->streams) {
        end_early(reading, stream);
        free(stream->last_line);
    }
    take_hints(reading);
}

bool table_text_read(const char *path, op_table_vec *tables, string_vec *warnings,
                     struct error *error)
{
    struct reading reading = {path, tables, .warnings = warnings, .recent_ranks = {-1, -1}};
    struct log_lines lines;
    size_t earlier_warnings = warnings->count;
    if (!log_lines_open(&lines, path, error))
        return false;
    bool has_tables = learn_prefixes(&reading, &lines);
    bool read = log_lines_close(&lines, path, warnings, error);
    if (has_tables && (read = log_lines_open(&lines, path, error))) {
        string_vec_cut(warnings, earlier_warnings);
        read_tables(&reading, &lines);
        read = log_lines_close(&lines, path, warnings, error);
    }
    if (!read) {
        op_tables_free(tables);
        string_vec_cut(warnings, earlier_warnings);
    }
    VEC_FREE(reading.streams);
    VEC_FREE(reading.hints);
    VEC_FREE(reading.labelled_line);
    names_free(&reading.writers);
    table_prefixes_free(&reading.prefixes);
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
