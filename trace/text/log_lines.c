#include "trace/text/log_lines.h"

#include <errno.h>

#include "trace/json/bytes16.h"

#define WINDOW (256 << 10)
#define LONGEST_RECORD (16 << 20) /* one may hold a whole table */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* As a crash, or nodes that append to one file over NFS, leave in place of text. */
#define HOLE "\0\0\0\0\0\0\0"
#define HARD_SPACE "\xc2\xa0"

static size_t length_to_break(struct text text)
{
    size_t at = 0;
    for (; at + sizeof(bytes16) <= text.length; at += sizeof(bytes16)) {
        bytes16 bytes = bytes_at(text.bytes + at);
        if (!are_all_set((bytes != '\n') & (bytes != '\r')))
            break;
    }
    while (at < text.length && text.bytes[at] != '\n' && text.bytes[at] != '\r')
        at++;
    return at;
}

/* False when `rest` is used up. A line that has not ended is kept, unless no more will come. */
static bool split_line(struct line_splitter *splitter, size_t longest, bool is_last,
                       struct text *line)
{
    struct text *rest = &splitter->rest;
    byte_vec *joined = &splitter->joined;
    if (splitter->has_given_joined)
        joined->count = splitter->has_given_joined = false;
    if (splitter->after_return && text_starts(*rest, "\n")) {
        *rest = text_after(*rest, 1);
        splitter->after_return = splitter->is_in_line = false;
    }
    if (!rest->length && !(is_last && joined->count))
        return false;
    size_t room = longest - joined->count;
    *line = (struct text){rest->bytes, rest->length < room ? rest->length : room};
    line->length = length_to_break(*line);
    char ending = line->length < rest->length ? rest->bytes[line->length] : 0;
    bool is_break = ending == '\n' || ending == '\r';
    bool is_whole = line->length < rest->length || is_last;
    if (rest->length)
        *rest = text_after(*rest, line->length + is_break);
    splitter->after_return = ending == '\r';
    if (joined->count || !is_whole) {
        bytes_add(joined, *line);
        *line = text_in(joined);
        splitter->has_given_joined = is_whole;
    }
    if (is_whole) {
        splitter->continues = splitter->is_in_line;
        splitter->is_in_line = ending != '\n';
    }
    return is_whole;
}

static size_t length_of_plain(struct text text)
{
    size_t at = 0;
    while (at + sizeof(bytes16) <= text.length && are_all_set(bytes_at(text.bytes + at) >= ' '))
        at += sizeof(bytes16);
    while (at < text.length && (signed char)text.bytes[at] >= ' ')
        at++;
    return at;
}

/* By ECMA-48: a control sequence such as a colour, a string such as a title, or a short escape. */
static size_t length_of_escape(struct text text)
{
    size_t at = 1;
    if (text_starts(text, "\033]")) {
        while (at < text.length && text.bytes[at] != '\a' && text.bytes[at] != '\033')
            at++;
        return at;
    }
    bool is_sequence = text_starts(text, "\033[");
    at += is_sequence;
    while (at < text.length && text.bytes[at] >= ' ' && text.bytes[at] < (is_sequence ? '@' : '0'))
        at++;
    return at + (at < text.length && text.bytes[at] != '\033');
}

static struct text cleaned(struct text line, byte_vec *out)
{
    size_t plain = length_of_plain(line);
    if (plain == line.length)
        return line;
    for (out->count = 0;; plain = length_of_plain(line)) {
        bytes_add(out, (struct text){line.bytes, plain});
        line = text_after(line, plain);
        if (!line.length)
            return text_in(out);
        unsigned char byte = line.bytes[0];
        size_t taken = 1;
        if (byte == '\033') {
            taken = length_of_escape(line);
        } else if (text_starts(line, BYTE_ORDER_MARK)) {
            taken = strlen(BYTE_ORDER_MARK);
        } else if (text_starts(line, HARD_SPACE)) {
            taken = strlen(HARD_SPACE);
            VEC_PUSH(*out, ' ');
        } else if (byte != '\a') {
            VEC_PUSH(*out, byte < ' ' ? ' ' : (char)byte);
        }
        line = text_after(line, taken);
    }
}

/* Takes all the unread bytes but for half a character of UTF-16. */
static struct text take_decoded(struct log_lines *lines)
{
    struct input *input = &lines->input;
    size_t left = input->end - input->at, room = 2 * left;
    char *in = (char *)input->at;
    input->at = input->end;
    if (!lines->is_utf16)
        return (struct text){in, left};
    char *out = VEC_RESERVE(lines->decoded, room + 1);
    while (iconv(lines->utf16, &in, &left, &out, &room) == (size_t)-1 && errno == EILSEQ) {
        *out++ = '?';
        in += 2, left -= 2, room--;
    }
    input->at -= left;
    return (struct text){lines->decoded.items, out - lines->decoded.items};
}

/* False if the C library cannot convert UTF-16. */
static bool begin(struct log_lines *lines, struct text head)
{
    if (text_starts(head, "\xff\xfe") || text_starts(head, "\xfe\xff")) {
        lines->utf16 = iconv_open("UTF-8", "UTF-16");
        lines->is_utf16 = (intptr_t)lines->utf16 != -1;
        if (!lines->is_utf16)
            return false;
    }
    struct text first = take_decoded(lines);
    lines->of_file.rest =
        text_after(first, text_starts(first, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    lines->is_notebook = notebook_begins(lines->of_file.rest);
    lines->writer = NO_WRITER;
    return true;
}

bool log_lines_open(struct log_lines *lines, const char *path, struct error *error)
{
    *lines = (struct log_lines){0};
    if (!input_open(&lines->input, path, WINDOW, error))
        return false;
    if (begin(lines, input_head(&lines->input)))
        return true;
    input_close(&lines->input);
    return FAIL(error, "%s: it is UTF-16, which iconv cannot convert here; save it as UTF-8", path);
}

static bool next_in_file(struct log_lines *lines, struct text *line)
{
    while (!split_line(&lines->of_file, LONGEST_RECORD, lines->has_ended, line)) {
        if (lines->has_ended)
            return false;
        lines->has_ended = !input_refill(&lines->input);
        lines->of_file.rest = take_decoded(lines);
    }
    lines->number += !lines->of_file.continues;
    return true;
}

/* False if the line is just text. */
static bool unwrap(struct log_lines *lines, struct text line)
{
    lines->unwrapped.count = 0;
    if (lines->is_notebook) {
        notebook_take(&lines->notebook, line, &lines->unwrapped);
        return true;
    }
    if (lines->number == 1)
        lines->is_indented = text_is(line, "[") || text_is(line, "{");
    enum record_status status =
        log_record_read(line, lines->is_indented, &lines->unwrapped, &lines->writer);
    if (status == RECORD_BROKEN && lines->has_records && !lines->bad_records++)
        lines->first_bad_record = lines->number;
    lines->has_records |= status == RECORD_READ;
    return status == RECORD_READ || (status == RECORD_SYNTAX && lines->has_records);
}

bool log_lines_next(struct log_lines *lines, struct text *line)
{
    struct line_splitter *inner = &lines->of_record;
    for (bool is_last = false; !split_line(inner, LONGEST_LINE, is_last, line);) {
        if (is_last || lines->input.is_refused)
            return false;
        if (!next_in_file(lines, line)) {
            is_last = true;
        } else if (unwrap(lines, *line)) {
            inner->rest = text_in(&lines->unwrapped);
        } else if (line->length > LONGEST_LINE) {
            bytes_add(&lines->unwrapped, *line);
            VEC_PUSH(lines->unwrapped, '\n');
            inner->rest = text_in(&lines->unwrapped);
        } else {
            lines->continues = lines->of_file.continues;
            if (!lines->first_hole && line->length &&
                memmem(line->bytes, line->length, HOLE, sizeof HOLE))
                lines->first_hole = lines->number;
            *line = cleaned(*line, &lines->cleaned);
            return true;
        }
    }
    lines->continues = inner->continues;
    *line = cleaned(*line, &lines->cleaned);
    return true;
}

static void free_buffers(struct log_lines *lines)
{
    if (lines->is_utf16)
        iconv_close(lines->utf16);
    VEC_FREE(lines->of_file.joined);
    VEC_FREE(lines->of_record.joined);
    VEC_FREE(lines->decoded);
    VEC_FREE(lines->unwrapped);
    VEC_FREE(lines->cleaned);
}

bool log_lines_close(struct log_lines *lines, const char *path, string_vec *warnings,
                     struct error *error)
{
    struct input *input = &lines->input;
    bool is_refused = input->is_refused;
    const char *fault = input->fault[0]                             ? input->fault
                        : input->broken_members                     ? "the gzip data is corrupt"
                        : lines->has_ended && lines->notebook.depth ? "the notebook is cut short"
                                                                    : NULL;
    if (is_refused)
        error_set(error, "%s: %s", path, fault);
    else if (fault)
        WARN(warnings, "%s: part of it was not read: %s.", path, fault);
    if (!is_refused && lines->bad_records)
        WARN(warnings, "%s:%zu: a JSON record is cut or damaged (%zu in all).", path,
             lines->first_bad_record, lines->bad_records);
    if (!is_refused && lines->first_hole)
        WARN(warnings, "%s:%zu: zero bytes stand in place of some text, which is lost.", path,
             lines->first_hole);
    input_close(input);
    free_buffers(lines);
    return !is_refused;
}

byte_vec log_lines_of_head(struct text head)
{
    byte_vec all = {0};
    if (!head.length)
        return all;
    struct log_lines lines = {.input = {.at = head.bytes, .end = head.bytes + head.length},
                              .has_ended = true};
    if (begin(&lines, head)) {
        for (struct text line; log_lines_next(&lines, &line);) {
            bytes_add(&all, line);
            VEC_PUSH(all, '\n');
        }
    }
    free_buffers(&lines);
    return all;
}
