/* Scans one element of a trace's list of events: by the index where that has validated it, and
 * otherwise by the reference scanner. Both give the same event. */
#pragma once

#include "trace/event.h"
#include "trace/json/json.h"
#include "trace/json/json_index.h"

struct event_scanner {
    json_indexer *indexer; /* NULL to use the reference alone */
    struct json_index index;
    const char *resume; /* where the index goes on; set it to NULL when the bytes move */

    /* What the last scan found. */
    struct trace_event event;
    bool has_members, bad_time, too_many_members;
    bool name_was_guessed; /* its quotes did not tell where it ends */
    bool args_are_broken;  /* with JSON_MALFORMED: the members before them are good */
};

/* False after the list's closing bracket, and if the bytes run out before an event begins.
 * The 128 bytes on either side of the cursor's must be readable. */
bool event_scanner_next(struct event_scanner *scanner, struct json_cursor *cursor);
