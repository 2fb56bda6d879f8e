/* Walks the members of an event's arguments, by the index if the event has one. */
#pragma once

#include "trace/event.h"
#include "trace/json/json.h"
#include "trace/json/json_index.h"

struct member_walk {
    const struct json_index *index;
    size_t place; /* in that: the opening brace, or the last colon */
    struct json_cursor cursor;
};

ALWAYS_INLINE struct member_walk walk_arguments(const struct trace_event *event)
{
    if (event->args_are_flat)
        return (struct member_walk){event->index, .place = event->args.bytes - event->index->text};
    struct json_cursor cursor = json_cursor_of(event->args);
    json_enter(&cursor, '{');
    return (struct member_walk){.cursor = cursor};
}

ALWAYS_INLINE bool member_walk_next(struct member_walk *walk, struct text *key, struct text *value)
{
    const struct json_index *index = walk->index;
    if (!index) {
        bool found = json_next_key(&walk->cursor, key);
        *value = found ? json_value(&walk->cursor) : (struct text){0};
        return found;
    }
    size_t key_start = json_index_next(index->keys, walk->place + 1) + 1;
    size_t colon = walk->place = json_index_next(index->marks, walk->place + 1);
    if (index->text[colon] != ':')
        return false;
    size_t start = json_index_value(index, colon);
    *key = (struct text){index->text + key_start, colon - 1 - key_start};
    *value = (struct text){index->text + start, json_index_next(index->ends, start + 1) - start};
    return true;
}
