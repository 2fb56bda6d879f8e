/* Scans one element of a trace's list of events: by its shape if that is known, by the index where
 * that has validated it, and otherwise by the reference scanner. All give the same event. */
#pragma once

#include "trace/event.h"
#include "trace/json/json.h"
#include "trace/json/json_shapes.h"

/* For the event's user, to keep what is the same for all events that differ only in digits outside
 * their phase, name, category, process and thread. It holds zeroes at first. */
#define EVENT_MEMO_WORDS 5

struct event_scanner {                /* starts as zeroes */
    const struct json_kernel *kernel; /* NULL to use the reference alone */
    struct json_shapes *shapes;
    struct json_index index;
    uint64_t index_words[JSON_INDEX_SETS * (JSON_INDEX_BLOCKS + 2)];
    const char *resume; /* where the index goes on; set it to NULL when the bytes move */
    size_t reach;       /* how much to index next */
    const char *probed; /* where `probe` was made */
    struct json_probe probe;
    struct text start_text, duration_text;
    size_t time_count; /* of those two, as a member may come twice */

    /* What the last scan found. */
    struct trace_event event;
    void *memo; /* NULL unless its shape is known */
    bool has_members, bad_time, too_many_members;
    bool name_was_guessed; /* its quotes did not tell where it ends */
    bool args_are_broken;  /* with JSON_MALFORMED: the members before them are good */
};

/* False after the list's closing bracket, and if the bytes run out before an event begins.
 * The 128 bytes on either side of the cursor's must be readable. */
bool event_scanner_next(struct event_scanner *scanner, struct json_cursor *cursor);

void event_scanner_free(struct event_scanner *scanner);
