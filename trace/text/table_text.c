#include "trace/text/table_text.h"

#include <ctype.h>

#include "base/input.h"
#include "base/limits.h"
#include "trace/text/log_prefix.h"
#include "trace/text/rank_word.h"
#include "trace/text/table_cells.h"

#define LONGEST_LINE (64 << 10)
#define SHORTEST_RULE 10
#define MOST_STRAY_LINES 20 /* in a row, before a table counts as cut off */

enum place {
    OUTSIDE,
    IN_ROWS,
    IN_FOOTER,
};

/* The lines of one speaker. */
struct voice {
    struct speaker speaker;
    enum place place;
    struct table_layout layout;
    size_t table, strays;
    bool has_table;
    bool has_orphans; /* rows with no header, which have had their warning */
    char *last_line;  /* which titles a table that follows */
};

struct reading {
    const char *path;
    op_table_vec *tables;
    string_vec *warnings;
    struct loose_labels labels;
    struct names speakers;
    VEC(struct voice) voices;
    size_t line_number, kept_lines, kept_bytes;
    int recent_ranks[2]; /* in the labels of the last line and of the one before it, or -1 */
    int_vec hints;       /* by table: the rank that the lines above it suggest, or -1 */
};

/* Leaves a line without escape sequences, and with one kind of space. False at the end. A carriage
 * return ends one too, as after a progress bar, but only line feeds are counted. */
static bool next_line(struct input *input, byte_vec *line, size_t *line_feeds)
{
    bool in_escape = false, any = false;
    line->count = 0;
    for (; input_need(input, 1) && *input->at != '\n' && *input->at != '\r';
         input->at++, any = true) {
        unsigned char byte = *input->at;
        bool is_hard_space = byte == 0xa0 && line->count && VEC_LAST(*line) == (char)0xc2;
        line->count -= is_hard_space;
        if (in_escape || byte == '\033')
            in_escape = !isalpha(byte);
        else if (line->count < LONGEST_LINE)
            VEC_PUSH(*line, is_hard_space || byte < ' ' ? ' ' : (char)byte);
    }
    if (text_starts(text_in(line), "\xef\xbb\xbf"))
        memset(line->items, ' ', 3);
    bool has_newline = input->at < input->end;
    *line_feeds += has_newline && *input->at == '\n';
    input->at += has_newline;
    VEC_RESERVE(*line, 1);
    return any || has_newline;
}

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
static bool find_loose_labels(struct input *input, struct loose_labels *labels)
{
    byte_vec bytes = {0};
    struct table_layout layout;
    size_t line_feeds = 0, table_lines = 0;
    while (table_lines <= MOST_TABLE_LINES && next_line(input, &bytes, &line_feeds)) {
        struct text rest = text_in(&bytes);
        speaker_take(&(struct loose_labels){0}, &rest);
        bool is_header = table_header_read(rest, &layout) != HEADER_NONE;
        if (is_header || is_rule(rest))
            loose_labels_note(labels, text_in(&bytes), is_header);
        table_lines += is_header || (table_lines && table_line_seems_a_row(rest));
    }
    VEC_FREE(bytes);
    return table_lines <= MOST_TABLE_LINES;
}

static int rank_of(struct speaker speaker)
{
    return speaker.rank >= 0 || speaker.local >= 0 ? speaker.rank : speaker.task;
}

static struct text without_words(struct text line, size_t count)
{
    while (count--)
        take_word(&line);
    return text_trimmed(line);
}

static void end_early(struct reading *reading, struct voice *voice)
{
    if (voice->place == IN_ROWS)
        WARN(reading->warnings, "%s:%zu: a table breaks off here, with no closing rule.",
             reading->path, reading->line_number);
    voice->place = OUTSIDE;
}

static void begin_table(struct reading *reading, struct voice *voice)
{
    struct text title = without_words(text_of(voice->last_line ? voice->last_line : ""),
                                      voice->layout.words_before);
    struct speaker speaker = voice->speaker;
    struct text name = speaker_name(&reading->labels, speaker);
    struct op_table table = {.path = xstrdup(reading->path),
                             rank_of(speaker),
                             true,
                             UNKNOWN,
                             UNKNOWN,
                             .local_rank = speaker.local,
                             .node = speaker.task >= 0 ? speaker.task : speaker.name};
    if (name.length || title.length)
        table.title = make_printable(xformat("%.*s%s%.*s", (int)name.length, name.bytes,
                                             name.length && title.length ? " " : "",
                                             (int)title.length, title.bytes));
    voice->table = VEC_PUSH(*reading->tables, table);
    /* A logger labels only the first line of what it is given: the rule, or a title above it. */
    int labelled = reading->recent_ranks[reading->recent_ranks[0] < 0];
    VEC_PUSH(reading->hints, labelled >= 0 || !table.title ? labelled : rank_in_title(table.title));
    voice->has_table = true;
    voice->place = IN_ROWS;
    voice->strays = 0;
    free(voice->last_line);
    voice->last_line = NULL;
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

static void take_row(struct reading *reading, struct voice *voice, struct text line)
{
    struct op_table *table = &reading->tables->items[voice->table];
    struct op_row row;
    if (is_rule(line)) {
        voice->place = table->rows.count || voice->strays ? IN_FOOTER : IN_ROWS;
    } else if (take_footer(table, line)) {
        voice->place = IN_FOOTER;
    } else if (table_row_read(line, &voice->layout, &row)) {
        if (strcmp(row.name, STEP_ROW) == 0 && !row.on_device && row.values[VALUE_CALLS] > 0)
            table->steps = op_value_add(table->steps, row.values[VALUE_CALLS]);
        VEC_PUSH(table->rows, row);
        voice->strays = 0;
    } else if (voice->layout.has_stacks && table->rows.count && !voice->strays && is_frame(line)) {
        char *earlier = VEC_LAST(table->rows).stack,
             *frame = make_printable(xstrndup(line.bytes, line.length));
        VEC_LAST(table->rows).stack =
            strlen(earlier) < LONGEST_LINE ? xformat("%s\n%s", earlier, frame) : xstrdup(earlier);
        free(earlier);
        free(frame);
    } else {
        WARN(reading->warnings, "%s:%zu: not a row of the table: %.*s", reading->path,
             reading->line_number, (int)min64((int64_t)line.length, 60), line.bytes);
        if (++voice->strays == MOST_STRAY_LINES)
            end_early(reading, voice);
    }
}

static void note_orphan(struct reading *reading, struct voice *voice, struct text line)
{
    bool is_row = table_line_seems_a_row(line);
    if (is_row && !voice->has_orphans) {
        WARN(reading->warnings, "%s:%zu: skipped the rows from here on, as they have no header.",
             reading->path, reading->line_number);
        reading->kept_lines++;
    }
    voice->has_table &= !is_row; /* a footer that follows is theirs */
    voice->has_orphans = (voice->has_orphans || is_row) && !text_has(line, " time total:");
}

static void take_line(struct reading *reading, struct voice *voice, struct text line)
{
    struct table_layout layout;
    enum header_finding header = table_header_read(line, &layout);
    struct text cells = without_words(line, voice->layout.words_before);
    if (header != HEADER_NONE || voice->place == IN_ROWS) {
        reading->kept_lines++;
        reading->kept_bytes += line.length;
    }
    if (header != HEADER_NONE) {
        if (voice->place == IN_ROWS)
            WARN(reading->warnings,
                 "%s:%zu: a table begins before the last has ended. If several processes wrote at "
                 "once, their rows are mixed.",
                 reading->path, reading->line_number);
        voice->place = OUTSIDE;
        voice->layout = layout;
        voice->has_table = false;
        voice->has_orphans = header == HEADER_UNKNOWN;
        if (header == HEADER_FOUND)
            begin_table(reading, voice);
        else
            WARN(reading->warnings, "%s:%zu: skipped a table with a column that is not known.",
                 reading->path, reading->line_number);
    } else if (voice->place == IN_ROWS) {
        if (cells.length)
            take_row(reading, voice, cells);
    } else if (voice->has_table && take_footer(&reading->tables->items[voice->table], cells)) {
        return;
    } else if (!is_rule(line) && (voice->place == IN_FOOTER ? cells : text_trimmed(line)).length) {
        voice->place = OUTSIDE;
        note_orphan(reading, voice, line);
        bool has_letters = false;
        for (size_t i = 0; i < line.length; i++)
            has_letters |= isalpha((unsigned char)line.bytes[i]) || line.bytes[i] & 0x80;
        if (has_letters) {
            free(voice->last_line);
            voice->last_line = xstrndup(line.bytes, line.length);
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
    struct input input;
    byte_vec bytes = {0};
    size_t earlier_warnings = warnings->count;
    if (!input_open(&input, path, LONGEST_LINE, error))
        return false;
    bool is_within_limit = find_loose_labels(&input, &reading.labels);
    input_close(&input);
    if (!input_open(&input, path, LONGEST_LINE, error)) {
        loose_labels_free(&reading.labels);
        return false;
    }
    for (size_t line_feeds = 0, before = 0; next_line(&input, &bytes, &line_feeds);
         before = line_feeds) {
        struct text line = text_in(&bytes);
        struct speaker speaker = speaker_take(&reading.labels, &line);
        struct speaker key = speaker.rank < 0 ? speaker : (struct speaker){.rank = speaker.rank};
        size_t index =
            names_intern(&reading.speakers, (struct text){(const char *)&key, sizeof key});
        if (index == reading.voices.count)
            VEC_PUSH(reading.voices, (struct voice){.speaker = speaker});
        reading.line_number = before + 1;
        take_line(&reading, &reading.voices.items[index], line);
        if (text_trimmed(line).length || rank_of(speaker) >= 0) {
            reading.recent_ranks[1] = reading.recent_ranks[0];
            reading.recent_ranks[0] = rank_of(speaker);
        }
        if (reading.voices.count > MAX_RANKS)
            input_refuse(&input, "its lines have over 1,048,576 different labels");
        if (!is_within_limit || reading.kept_lines > MOST_TABLE_LINES ||
            reading.kept_bytes > MOST_NAME_BYTES)
            input_refuse(&input, "its tables have over a million lines, or over 128 MiB");
    }
    VEC_EACH (voice, reading.voices) {
        end_early(&reading, voice);
        free(voice->last_line);
    }
    take_hints(&reading);
    if (input.is_refused) {
        error_set(error, "%s: %s", path, input.fault);
        op_tables_free(tables);
        string_vec_cut(warnings, earlier_warnings);
    } else if (input.fault[0] || input.broken_members) {
        WARN(warnings, "%s: part of it was not read: %s.", path,
             input.fault[0] ? input.fault : "the gzip data is corrupt");
    }
    input_close(&input);
    VEC_FREE(reading.voices);
    VEC_FREE(reading.hints);
    names_free(&reading.speakers);
    loose_labels_free(&reading.labels);
    VEC_FREE(bytes);
    return !input.is_refused;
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
