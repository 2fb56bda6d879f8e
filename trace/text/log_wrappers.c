#include "trace/text/log_wrappers.h"

#include "trace/json/json.h"

#define DOCKER_PIECE (16 << 10) /* it splits longer lines */
#define MAX_RECORD_DEPTH 3
#define UNPLACED SIZE_MAX

/* The earlier key counts. From Docker and Fluent Bit, Google Cloud, CloudWatch and Python's JSON
 * loggers, journald, Azure, Loki, and Kaggle. */
static const char *const text_keys[] = {"log",     "textPayload", "message", "@message", "msg",
                                        "MESSAGE", "LogMessage",  "line",    "data"};
static const char *const name_keys[] = {"pod_name",  "pod",      "logStreamName", "@logStream",
                                        "task_name", "hostname", "host",          "_HOSTNAME"};

static size_t place_in(const char *const *keys, size_t count, struct text key)
{
    for (size_t i = 0; i < count && key.length; i++)
        if (keys[i][0] == key.bytes[0] && text_is(key, keys[i]))
            return i;
    return UNPLACED;
}

/* Of "\u20ac"; -1 if the text starts with no such escape. */
static long code_unit_at(struct text text)
{
    char digits[5] = "";
    if (text.length < 6 || !text_starts(text, "\\u"))
        return -1;
    memcpy(digits, text.bytes + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static void add_character(byte_vec *out, long code)
{
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    VEC_PUSH(*out, (char)((more ? 0xff80 >> more : 0) | code >> 6 * more));
    while (more--)
        VEC_PUSH(*out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

/* Unlike json_unescape, it keeps line ends and colours, and goes on after a bad escape. */
static void add_unescaped(byte_vec *out, struct text contents)
{
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    for (const char *slash;
         contents.length > 1 && (slash = memchr(contents.bytes, '\\', contents.length - 1));) {
        bytes_add(out, (struct text){contents.bytes, slash - contents.bytes});
        contents = text_after(contents, slash - contents.bytes);
        const char *letter = memchr(letters, slash[1], sizeof letters - 1);
        long code = code_unit_at(contents);
        contents = text_after(contents, code < 0 ? 2 : 6);
        long low = code >> 10 == 0xd800 >> 10 ? code_unit_at(contents) : -1;
        if (low >> 10 == 0xdc00 >> 10) {
            code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
            contents = text_after(contents, 6);
        }
        if (code >= 0)
            add_character(out, code);
        else
            VEC_PUSH(*out, letter ? meanings[letter - letters] : slash[1]);
    }
    bytes_add(out, contents);
}

struct record {
    struct text text;
    size_t text_place, name_place;
    struct log_writer writer;
};

static void take_member(struct record *record, struct text key, struct text value)
{
    if (text_is(key, "rank") || text_is(key, "global_rank")) {
        int64_t rank = json_int(value);
        record->writer.rank = rank >= 0 && rank < MAX_RANKS ? (int)rank : record->writer.rank;
    } else if (text_starts(value, "\"")) {
        size_t as_text = place_in(text_keys, COUNT_OF(text_keys), key),
               as_name = place_in(name_keys, COUNT_OF(name_keys), key);
        if (as_text < record->text_place)
            record->text = json_unquote(value), record->text_place = as_text;
        if (as_name < record->name_place)
            record->writer.name = json_unquote(value), record->name_place = as_name;
    }
}

static void take_members(struct record *record, struct json_cursor *cursor, int depth)
{
    json_enter(cursor, '{');
    for (struct text key; json_next_key(cursor, &key);) {
        if (json_peek(cursor) == '{' && depth < MAX_RECORD_DEPTH)
            take_members(record, cursor, depth + 1);
        else
            take_member(record, key, json_value(cursor));
    }
}

static void take_lone_member(struct record *record, struct json_cursor *cursor)
{
    struct text key;
    if (json_next_key(cursor, &key))
        take_member(record, key, json_value(cursor));
}

static bool only_closes(struct json_cursor cursor)
{
    while (cursor.at < cursor.end && strchr(" ,]", *cursor.at))
        cursor.at++;
    return cursor.at == cursor.end;
}

enum record_status log_record_read(struct text line, bool is_indented, byte_vec *out,
                                   struct log_writer *writer)
{
    *writer = NO_WRITER;
    while (line.length && (line.bytes[0] == ' ' || line.bytes[0] == '[' || line.bytes[0] == ','))
        line = text_after(line, 1);
    bool is_syntax = is_indented && (!line.length || strchr("\"{}]", line.bytes[0]));
    if (!text_starts(line, "{\"") && !(is_indented && text_starts(line, "\"")))
        return is_syntax ? RECORD_SYNTAX : RECORD_NONE;
    struct record record = {.text_place = UNPLACED, .name_place = UNPLACED, .writer = NO_WRITER};
    struct json_cursor cursor = json_cursor_of(line);
    if (line.bytes[0] == '{')
        take_members(&record, &cursor, 1);
    else
        take_lone_member(&record, &cursor);
    if (cursor.status != JSON_OK)
        return line.bytes[0] == '{' || text_has(line, "\":") ? RECORD_BROKEN : RECORD_NONE;
    /* What goes on after a record is other output, which must not be lost. */
    if (!record.text.bytes || !only_closes(cursor))
        return is_syntax ? RECORD_SYNTAX : RECORD_NONE;
    size_t before = out->count;
    add_unescaped(out, record.text);
    if (out->count == before || (VEC_LAST(*out) != '\n' && out->count - before != DOCKER_PIECE))
        VEC_PUSH(*out, '\n');
    *writer = record.writer;
    return RECORD_READ;
}

bool notebook_begins(struct text head)
{
    struct json_cursor cursor = json_cursor_of(head);
    struct text key;
    if (!json_enter(&cursor, '{') || !json_next_key(&cursor, &key))
        return false;
    return text_is(key, "cells") || text_starts(key, "nbformat") ||
           (text_is(key, "metadata") &&
            (text_has(head, "\"kernelspec\"") || text_has(head, "\"language_info\"")));
}

static enum notebook_key key_of(struct text word)
{
    return text_is(word, "outputs")      ? NOTEBOOK_OUTPUTS
           : text_is(word, "text")       ? NOTEBOOK_TEXT
           : text_is(word, "text/plain") ? NOTEBOOK_RESULT
           : text_is(word, "traceback")  ? NOTEBOOK_TRACEBACK
                                         : NOTEBOOK_OTHER;
}

/* Takes a string up to and with its closing quote, or all of the piece. */
static struct text take_string(struct notebook *notebook, struct text *piece)
{
    struct text contents = {piece->bytes, 0};
    for (; contents.length < piece->length; contents.length++) {
        char byte = piece->bytes[contents.length];
        if (byte == '"' && !notebook->in_escape)
            break;
        notebook->in_escape = byte == '\\' && !notebook->in_escape;
    }
    notebook->in_string = contents.length == piece->length;
    *piece = text_after(*piece, contents.length + !notebook->in_string);
    return contents;
}

static void add_output(const struct notebook *notebook, struct text contents, byte_vec *out)
{
    /* A cell that ends in a string shows its repr, which is escaped once more. */
    if (notebook->key == NOTEBOOK_RESULT && contents.length > 2 && contents.bytes[0] == '\'' &&
        contents.bytes[contents.length - 1] == '\'') {
        byte_vec repr = {0};
        add_unescaped(&repr, (struct text){contents.bytes + 1, contents.length - 2});
        add_unescaped(out, text_in(&repr));
        VEC_FREE(repr);
    } else {
        add_unescaped(out, contents);
    }
    if (notebook->key == NOTEBOOK_TRACEBACK)
        VEC_PUSH(*out, '\n');
}

static void take_mark(struct notebook *notebook, char mark, byte_vec *out)
{
    if (mark == '"') {
        notebook->in_string = true;
    } else if (mark == ':') {
        notebook->key = notebook->word;
    } else if (mark == '[' || mark == '{') {
        notebook->depth++;
        notebook->in_list = mark == '[';
        if (notebook->key == NOTEBOOK_OUTPUTS && !notebook->outputs_depth)
            notebook->outputs_depth = notebook->depth;
        if (mark == '{')
            notebook->key = NOTEBOOK_OTHER;
    } else if (mark == ',' && !notebook->in_list) {
        notebook->key = NOTEBOOK_OTHER;
    } else if ((mark == ']' || mark == '}') && notebook->depth) {
        if (notebook->depth-- == notebook->outputs_depth)
            notebook->outputs_depth = 0;
        else if (notebook->depth == notebook->outputs_depth)
            VEC_PUSH(*out, '\n');
        notebook->in_list = false;
        notebook->key = NOTEBOOK_OTHER;
    }
}

/* A notebook may be one line, with images of any size in it, so no value is held whole. */
void notebook_take(struct notebook *notebook, struct text piece, byte_vec *out)
{
    while (piece.length) {
        if (notebook->in_string) {
            struct text contents = take_string(notebook, &piece);
            notebook->word = key_of(contents);
            if (notebook->outputs_depth && notebook->key >= NOTEBOOK_TEXT)
                add_output(notebook, contents, out);
        } else {
            take_mark(notebook, piece.bytes[0], out);
            piece = text_after(piece, 1);
        }
    }
}
