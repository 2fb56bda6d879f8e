/* Plain data as a tree. A pickle and a JSON dump both become one, so that one reader serves both.
 */
#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

/* An entry takes about 100, and PyTorch keeps 2,000 entries unless it is told otherwise. */
#define MAX_VALUES (32 << 20)
#define TOO_MANY_VALUES "it holds over 33 million values"

enum value_type {
    VALUE_NONE,
    VALUE_INT, /* booleans too */
    VALUE_REAL,
    VALUE_TEXT,
    VALUE_LIST, /* tuples too */
    VALUE_DICT, /* its items are keys and values in turn */
};

struct value {
    enum value_type type;
    uint32_t length; /* of a text */
    union {
        int64_t number;
        double real;
        const char *bytes;
        size_t container; /* in `containers`; a pickle may share one, even with itself */
    };
};
typedef VEC(struct value) value_vec;

struct values { /* all zeroes is empty; its texts may borrow from the bytes that were parsed */
    VEC(value_vec) containers;
    string_vec texts;
    size_t count;
    struct value root;
};

struct value values_add_container(struct values *values, enum value_type type);
void values_free(struct values *values);

/* Empty unless the value is a container of that type. */
static inline value_vec values_items(const struct values *values, struct value value,
                                     enum value_type type)
{
    return value.type == type ? values->containers.items[value.container] : (value_vec){0};
}

/* Empty unless it is a text. */
static inline struct text value_text(struct value value)
{
    return value.type == VALUE_TEXT ? (struct text){value.bytes, value.length} : text_of("");
}

/* An integer, in a text or not; or UNKNOWN. */
static inline int64_t value_int(struct value value)
{
    return value.type == VALUE_INT    ? value.number
           : value.type == VALUE_TEXT ? text_to_int(value_text(value))
                                      : UNKNOWN;
}

/* The error has the cause, but not the file. Free the values even then. */
bool values_from_json(struct values *values, struct text json, struct error *error);

/* Takes only plain data, in protocols 2 to 5. Nothing is imported, built or called. */
bool values_from_pickle(struct values *values, struct text pickle, struct error *error);

static inline bool values_is_pickle(struct text head)
{
    return head.length >= 2 && head.bytes[0] == '\x80' && head.bytes[1] >= 2 && head.bytes[1] <= 5;
}
