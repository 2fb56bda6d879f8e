/* A JSON scanner over bytes in memory. It copies nothing and keeps numbers as text, and it accepts
 * what PyTorch really writes: bare quotes and control bytes in strings, nan, trailing commas. */
#pragma once

#include "base/text.h"

#define JSON_MAX_DEPTH 64

enum json_status {
    JSON_OK,
    JSON_CUT, /* the bytes ran out; try again with more */
    JSON_MALFORMED,
};

struct json_cursor {
    const char *at, *end;
    bool final; /* nothing follows `end` */
    enum json_status status;
};

static inline struct json_cursor json_cursor_of(struct text value)
{
    const char *end = value.length ? value.bytes + value.length : value.bytes;
    return (struct json_cursor){value.bytes, end, true, JSON_OK};
}

/* The next byte that is not white space, or 0 with the status set. */
char json_peek(struct json_cursor *cursor);

/* Steps into an object or array, given its opening bracket. */
bool json_enter(struct json_cursor *cursor, char bracket);

/* Reads up to the next value of the object or array that the cursor is in. False after its
 * closing bracket, and on a fault. The key comes without its quotes. */
bool json_next_key(struct json_cursor *cursor, struct text *key);
bool json_next_element(struct json_cursor *cursor);

/* Passes over one value and returns its text, quotes and brackets included. */
struct text json_value(struct json_cursor *cursor);

/* These take the text of a value, and give an absent text for a wrong type or a missing part. */
struct text json_member(struct text object, const char *key);
struct text json_element(struct text array, size_t index);

/* A string without its quotes, escapes as they are; any other value unchanged. */
static inline struct text json_unquote(struct text value)
{
    if (value.length < 2 || value.bytes[0] != '"')
        return value;
    return (struct text){value.bytes + 1, value.length - 2};
}

/* An integer, quoted or not, or UNKNOWN. */
int64_t json_int(struct text value);

/* A number of microseconds as exact nanoseconds, or UNKNOWN. */
int64_t json_microseconds(struct text value);

/* Whether some items that the scanner let pass, with their commas, are also valid JSON. */
bool json_is_strict(struct text items);

/* Append strict, compact JSON, repairing what the scanner let pass. They return how many repairs
 * they made. json_write_string takes a string's contents with its escapes as they are. */
size_t json_write_value(byte_vec *out, struct text value);
size_t json_write_string(byte_vec *out, struct text contents);

/* The contents of a JSON string as text that is safe to show. Free it. */
char *json_unescape(struct text contents);

/* Any bytes as the contents of a JSON string, with '?' for what cannot be shown. Free it. */
char *json_escape(struct text text);
