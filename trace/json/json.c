#include "trace/json/json.h"

#include <cJSON.h>

#include <ctype.h>
#include <stdio.h>

#include "base/numbers.h"
#include "trace/json/bytes16.h"

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '.' || c == '-' ||
           c == '+';
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && is_space(*at))
        at++;
    return at;
}

static bool stop(struct json_cursor *cursor, enum json_status status)
{
    if (cursor->status == JSON_OK)
        cursor->status = status;
    return false;
}

char json_peek(struct json_cursor *cursor)
{
    if (cursor->status != JSON_OK)
        return 0;
    cursor->at = skip_spaces(cursor->at, cursor->end);
    if (cursor->at == cursor->end)
        return (char)stop(cursor, JSON_CUT);
    if (*cursor->at == 0)
        return (char)stop(cursor, JSON_MALFORMED);
    return *cursor->at;
}

bool json_enter(struct json_cursor *cursor, char bracket)
{
    if (json_peek(cursor) != bracket)
        return stop(cursor, JSON_MALFORMED);
    cursor->at++;
    return true;
}

/* PyTorch does not escape quotes in labels. A quote ends its string only if what follows could
 * follow a string, which always holds in valid JSON. */
static bool quote_closes(struct json_cursor *cursor, const char *quote)
{
    const char *next = skip_spaces(quote + 1, cursor->end);
    bool comma = next < cursor->end && *next == ',';
    if (comma)
        next = skip_spaces(next + 1, cursor->end);
    if (next == cursor->end)
        return cursor->final || stop(cursor, JSON_CUT);
    if (comma)
        return is_digit(*next) || strchr("\"{[]}-tfnNIi", *next);
    return *next == ':' || *next == '}' || *next == ']';
}

static void skip_string(struct json_cursor *cursor)
{
    const char *contents = cursor->at + 1;
    for (const char *quote = contents; cursor->status == JSON_OK; quote++) {
        quote = memchr(quote, '"', cursor->end - quote);
        if (!quote) {
            stop(cursor, JSON_CUT);
            return;
        }
        const char *backslashes = quote;
        while (backslashes > contents && backslashes[-1] == '\\')
            backslashes--;
        if ((quote - backslashes) % 2 == 0 && quote_closes(cursor, quote)) {
            cursor->at = quote + 1;
            return;
        }
    }
}

static void skip_word(struct json_cursor *cursor)
{
    const char *start = cursor->at;
    while (cursor->at < cursor->end && is_word(*cursor->at))
        cursor->at++;
    if (cursor->at == start)
        stop(cursor, JSON_MALFORMED);
    else if (cursor->at == cursor->end && !cursor->final)
        stop(cursor, JSON_CUT);
}

static bool next_item(struct json_cursor *cursor, char closing)
{
    char next = json_peek(cursor);
    if (next == ',') {
        cursor->at++;
        next = json_peek(cursor);
    }
    if (next == closing)
        cursor->at++;
    return next && next != closing;
}

bool json_next_element(struct json_cursor *cursor)
{
    return next_item(cursor, ']');
}

bool json_next_key(struct json_cursor *cursor, struct text *key)
{
    if (!next_item(cursor, '}'))
        return false;
    const char *start = cursor->at;
    if (*start != '"')
        return stop(cursor, JSON_MALFORMED);
    skip_string(cursor);
    *key = json_unquote((struct text){start, cursor->at - start});
    return json_enter(cursor, ':');
}

/* Passes over most of "1, 2, 3," just after a bracket, since a large job's file lists all its
 * ranks. Returns the place of a comma before which all is strict JSON, or else `start`. */
static const char *skip_plain_numbers(const char *start, const char *end)
{
    const char *at = start;
    for (; end - at > (ptrdiff_t)sizeof(bytes16); at += sizeof(bytes16)) {
        bytes16 before = bytes_at(at - 1), bytes = bytes_at(at), in_number = are_digits(before);
        bytes16 leading_zeroes = (bytes == '0') & ~in_number & are_digits(bytes_at(at + 1));
        bytes16 plain = (are_digits(bytes) & ~leading_zeroes) | ((bytes == ',') & in_number) |
                        ((bytes == ' ') & (before == ','));
        if (!are_all_set(plain))
            break;
    }
    while (at > start && *--at != ',')
        continue;
    return at;
}

static void skip_value(struct json_cursor *cursor, int depth)
{
    struct text key;
    char first = json_peek(cursor);
    if (depth > JSON_MAX_DEPTH) {
        stop(cursor, JSON_MALFORMED);
    } else if (first == '"') {
        skip_string(cursor);
    } else if (first == '{' || first == '[') {
        cursor->at++;
        if (first == '[' && depth < JSON_MAX_DEPTH)
            cursor->at = skip_plain_numbers(cursor->at, cursor->end);
        while (first == '{' ? json_next_key(cursor, &key) : json_next_element(cursor))
            skip_value(cursor, depth + 1);
    } else if (first) {
        skip_word(cursor);
    }
}

struct text json_value(struct json_cursor *cursor)
{
    json_peek(cursor);
    const char *start = cursor->at;
    skip_value(cursor, 0);
    return cursor->status == JSON_OK ? (struct text){start, cursor->at - start} : (struct text){0};
}

struct text json_member(struct text object, const char *key)
{
    struct json_cursor cursor = json_cursor_of(object);
    struct text found;
    json_enter(&cursor, '{');
    while (json_next_key(&cursor, &found)) {
        struct text value = json_value(&cursor);
        if (text_is(found, key))
            return value;
    }
    return (struct text){0};
}

struct text json_element(struct text array, size_t index)
{
    struct json_cursor cursor = json_cursor_of(array);
    json_enter(&cursor, '[');
    for (size_t i = 0; json_next_element(&cursor); i++) {
        struct text value = json_value(&cursor);
        if (i == index)
            return value;
    }
    return (struct text){0};
}

int64_t json_int(struct text value)
{
    return text_to_int(json_unquote(value));
}

int64_t json_microseconds(struct text value)
{
    value = json_unquote(value);
    bool negative = text_starts(value, "-");
    size_t end = negative, whole_digits = 0;
    for (; end < value.length && is_digit(value.bytes[end]); end++)
        whole_digits++;
    if (whole_digits == 0)
        return UNKNOWN;
    if (end < value.length && value.bytes[end] == '.')
        for (end++; end < value.length && is_digit(value.bytes[end]);)
            end++;

    int64_t exponent = 0;
    if (end < value.length) {
        struct text tail = text_after(value, end + 1);
        exponent = text_to_int(text_after(tail, text_starts(tail, "+")));
        if ((value.bytes[end] | 0x20) != 'e' || exponent < -99 || exponent > 99)
            return UNKNOWN;
    }

    /* Take the digits down to the nanosecond, padding with zeroes, and round by the next one. */
    int64_t ns = 0;
    size_t at = negative;
    for (int64_t left = (int64_t)whole_digits + exponent + 3; left >= 0; left--) {
        at += at < end && value.bytes[at] == '.';
        int digit = at < end ? value.bytes[at++] - '0' : 0;
        if ((left > 0 && __builtin_mul_overflow(ns, 10, &ns)) ||
            __builtin_add_overflow(ns, left > 0 ? digit : digit >= 5, &ns))
            return UNKNOWN;
    }
    return negative ? -ns : ns;
}

/* Length of the escape sequence that `text` starts with, or 0 if it is not a valid one. */
static size_t escape_length(struct text text)
{
    if (text.length < 2 || text.bytes[1] == 0)
        return 0;
    if (text.bytes[1] != 'u')
        return strchr("\"\\/bfnrt", text.bytes[1]) ? 2 : 0;
    for (size_t i = 2; i < 6; i++)
        if (i >= text.length || !isxdigit((unsigned char)text.bytes[i]))
            return 0;
    return 6;
}

/* Length of the character that `text` starts with, or 0 if a string may not hold it. */
static size_t character_length(struct text text)
{
    unsigned char byte = text.bytes[0];
    return byte == '\\'   ? escape_length(text)
           : byte >= 0x80 ? utf8_length(text)
                          : byte >= ' ' && byte != '"';
}

size_t json_write_string(byte_vec *out, struct text contents)
{
    size_t repairs = 0, written = 0;
    VEC_PUSH(*out, '"');
    for (size_t at = 0; at < contents.length;) {
        unsigned char byte = contents.bytes[at];
        size_t valid = character_length(text_after(contents, at));
        if (valid) {
            at += valid;
            continue;
        }
        bytes_add(out, (struct text){contents.bytes + written, at - written});
        char escape[8];
        snprintf(escape, sizeof escape, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
        bytes_add(out, text_of(escape));
        written = ++at;
        repairs++;
    }
    if (written < contents.length)
        bytes_add(out, (struct text){contents.bytes + written, contents.length - written});
    VEC_PUSH(*out, '"');
    return repairs;
}

static bool take_digits(const char **at, const char *end)
{
    const char *start = *at;
    while (*at < end && is_digit(**at))
        (*at)++;
    return *at > start;
}

static bool is_strict_word(struct text word)
{
    const char *at = word.bytes + (word.bytes[0] == '-'), *end = word.bytes + word.length;
    if (at < end && *at == '0')
        at++;
    else if (!take_digits(&at, end))
        return text_is(word, "true") || text_is(word, "false") || text_is(word, "null");
    if (at < end && *at == '.' && !(at++, take_digits(&at, end)))
        return false;
    if (at < end && (*at | 0x20) == 'e') {
        at += at + 1 < end && (at[1] == '+' || at[1] == '-') ? 2 : 1;
        return take_digits(&at, end) && at == end;
    }
    return at == end;
}

/* Where the string or word ends, or NULL if it is not valid. */
static const char *strict_end(const char *at, const char *end)
{
    const char *start = at;
    if (*at != '"') {
        while (at < end && is_word(*at))
            at++;
        return at > start && is_strict_word((struct text){start, at - start}) ? at : NULL;
    }
    for (size_t length = 1; length && (at += length) < end;)
        length = character_length((struct text){at, end - at});
    return at < end && *at == '"' ? at + 1 : NULL;
}

bool json_is_strict(struct text items)
{
    const char *at = items.bytes, *end = at + items.length;
    bool after_value = false, after_comma = false;
    while ((at = skip_spaces(at, end)) < end) {
        bool closes = *at == '}' || *at == ']', parts = *at == ',' || *at == ':';
        bool opens = *at == '{' || *at == '[';
        if (closes ? after_comma : !parts && after_value)
            return false;
        after_comma = *at == ',';
        after_value = !parts && !opens;
        if (*at == '[')
            at = skip_plain_numbers(at + 1, end);
        else if (!(at = closes || parts || opens ? at + 1 : strict_end(at, end)))
            return false;
    }
    return true;
}

static size_t write_next_value(byte_vec *out, struct json_cursor *cursor)
{
    char first = json_peek(cursor);
    if (first != '{' && first != '[') {
        struct text value = json_value(cursor);
        if (first == '"')
            return json_write_string(out, json_unquote(value));
        if (value.length == 0 || !is_strict_word(value))
            return 1 + json_write_string(out, value);
        bytes_add(out, value);
        return 0;
    }
    size_t repairs = 0;
    struct text key = {0};
    VEC_PUSH(*out, *cursor->at++);
    for (size_t i = 0; first == '{' ? json_next_key(cursor, &key) : json_next_element(cursor);
         i++) {
        if (i)
            VEC_PUSH(*out, ',');
        if (first == '{') {
            repairs += json_write_string(out, key);
            VEC_PUSH(*out, ':');
        }
        repairs += write_next_value(out, cursor);
    }
    VEC_PUSH(*out, first == '{' ? '}' : ']');
    return repairs;
}

size_t json_write_value(byte_vec *out, struct text value)
{
    struct json_cursor cursor = json_cursor_of(value);
    return write_next_value(out, &cursor);
}

char *json_escape(struct text text)
{
    char *plain = make_printable(xstrndup(text.bytes ? text.bytes : "", text.length));
    char *escaped = xcalloc(2 * text.length + 1, 1), *out = escaped;
    for (const char *in = plain; *in; *out++ = *in++)
        if (*in == '"' || *in == '\\')
            *out++ = '\\';
    free(plain);
    return escaped;
}

char *json_unescape(struct text contents)
{
    char *quoted = xformat("\"%.*s\"", (int)contents.length, contents.bytes);
    cJSON *string = cJSON_ParseWithOpts(quoted, NULL, true);
    char *plain = cJSON_IsString(string) ? xstrdup(string->valuestring)
                                         : xstrndup(contents.bytes, contents.length);
    cJSON_Delete(string);
    free(quoted);
    return make_printable(plain);
}
