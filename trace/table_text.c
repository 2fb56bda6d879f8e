#include "trace/table_text.h"

#include <ctype.h>

#include "base/input.h"
#include "base/limits.h"
#include "trace/table_cells.h"

#define LONGEST_LINE (64 << 10)
#define PREFIX_REACH 80
#define SHORTEST_RULE 10
#define MOST_STRAY_LINES 20 /* in a row, before a table counts as cut off */

enum place {
    OUTSIDE,
    IN_ROWS,
    IN_FOOTER,
};

/* The lines of one rank, or of no rank. */
struct voice {
    int rank;
    enum place place;
    struct table_layout layout;
    size_t table, strays;
    bool has_orphans; /* rows with no header, which have had their warning */
    char *last_line;  /* which titles a table that follows */
};

struct reading {
    const char *path;
    op_table_vec *tables;
    string_vec *warnings;
    struct names ranks;
    VEC(struct voice) voices;
    size_t line_number, kept_lines, kept_bytes;
    bool has_bare_labels; /* "3: ", as from srun --label */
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

/* If the line goes on with digits and then `closing`, takes those off and returns the number. */
static int take_label(struct text *line, size_t start, const char *closing)
{
    size_t end = start;
    while (end < line->length && isdigit((unsigned char)line->bytes[end]))
        end++;
    int64_t rank = text_to_int((struct text){line->bytes + start, end - start});
    if (rank < 0 || rank >= MAX_RANKS || !text_starts(text_after(*line, end), closing))
        return -1;
    *line = text_after(*line, end + strlen(closing));
    return (int)rank;
}

/* Takes off "[rank3]:", "[default3]:" or "[1,3]<stdout>:", and all before it. Of two, the inner
 * one is the job's own rank. */
static int take_rank(struct text *line)
{
    for (size_t at = 0; at < line->length && at < PREFIX_REACH; at++) {
        struct text rest = text_after(*line, at);
        int found = text_starts(rest, "[rank")      ? take_label(&rest, strlen("[rank"), "]:")
                    : text_starts(rest, "[default") ? take_label(&rest, strlen("[default"), "]:")
                                                    : -1;
        if (text_starts(rest, ",") && (found = take_label(&rest, 1, "]<stdout>:")) < 0)
            found = take_label(&rest, 1, "]<stderr>:");
        if (found >= 0) {
            int inner = take_rank(&rest);
            *line = rest;
            return inner >= 0 ? inner : found;
        }
    }
    return -1;
}

static int take_bare_label(struct text *line)
{
    struct text rest = text_trimmed(*line);
    int rank = take_label(&rest, 0, ":");
    *line = rank >= 0 ? rest : *line;
    return rank;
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

/* They look like line numbers, but come again on a table's next rule. */
static bool has_bare_labels(struct input *input)
{
    struct names labels = {0};
    byte_vec bytes = {0};
    bool repeats = false;
    for (size_t line_feeds = 0; !repeats && next_line(input, &bytes, &line_feeds);) {
        struct text line = text_in(&bytes);
        int label = take_bare_label(&line);
        struct table_layout layout;
        if (label < 0 && table_header_read(line, &layout) != HEADER_NONE)
            break;
        size_t known = names_count(&labels);
        repeats = label >= 0 && is_rule(line) &&
                  names_intern(&labels, (struct text){(const char *)&label, sizeof label}) < known;
    }
    names_free(&labels);
    VEC_FREE(bytes);
    return repeats;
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
    voice->table = VEC_PUSH(
        *reading->tables,
        (struct op_table){title.length ? make_printable(xstrndup(title.bytes, title.length)) : NULL,
                          xstrdup(reading->path), voice->rank, true, UNKNOWN,
                          .self_device_total = UNKNOWN});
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
    int64_t time =
        found ? table_time(text_trimmed(text_after(line, found - line.bytes + strlen(ending))))
              : UNKNOWN;
    if (time != UNKNOWN)
        *(text_has(line, "CPU time") ? &table->self_cpu_total : &table->self_device_total) = time;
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
        end_early(reading, voice);
        voice->layout = layout;
        voice->has_orphans = header == HEADER_UNKNOWN;
        if (header == HEADER_FOUND)
            begin_table(reading, voice);
        else
            WARN(reading->warnings, "%s:%zu: skipped a table with a column that is not known.",
                 reading->path, reading->line_number);
    } else if (voice->place == IN_ROWS) {
        if (cells.length)
            take_row(reading, voice, cells);
    } else if (voice->place == IN_FOOTER &&
               (!cells.length || take_footer(&reading->tables->items[voice->table], cells))) {
        return;
    } else if (!is_rule(line) && text_trimmed(line).length) {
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

bool table_text_read(const char *path, op_table_vec *tables, string_vec *warnings,
                     struct error *error)
{
    struct reading reading = {path, tables, .warnings = warnings};
    struct input input;
    byte_vec bytes = {0};
    size_t earlier_warnings = warnings->count;
    if (!input_open(&input, path, LONGEST_LINE, error))
        return false;
    reading.has_bare_labels = has_bare_labels(&input);
    input_close(&input);
    if (!input_open(&input, path, LONGEST_LINE, error))
        return false;
    for (size_t line_feeds = 0, before = 0; next_line(&input, &bytes, &line_feeds);
         before = line_feeds) {
        struct text line = text_in(&bytes);
        int label = reading.has_bare_labels ? take_bare_label(&line) : -1, rank = take_rank(&line);
        rank = rank >= 0 ? rank : label;
        size_t index =
            names_intern(&reading.ranks, (struct text){(const char *)&rank, sizeof rank});
        if (index == reading.voices.count)
            VEC_PUSH(reading.voices, (struct voice){.rank = rank});
        reading.line_number = before + 1;
        take_line(&reading, &reading.voices.items[index], line);
        if (reading.kept_lines > MOST_TABLE_LINES || reading.kept_bytes > MOST_NAME_BYTES)
            input_refuse(&input, "its tables have over a million lines, or over 128 MiB");
    }
    VEC_EACH (voice, reading.voices) {
        end_early(&reading, voice);
        free(voice->last_line);
    }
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
    names_free(&reading.ranks);
    VEC_FREE(bytes);
    return !input.is_refused;
}

bool is_text_with_tables(const char *path)
{
    op_table_vec tables = {0};
    string_vec warnings = {0};
    struct error error;
    bool found = table_text_read(path, &tables, &warnings, &error) && tables.count;
    op_tables_free(&tables);
    string_vec_free(&warnings);
    return found;
}
