/* Joins each begin event with its end event into one slice. Within a thread, each end must come
 * after its begin, as the format demands. */
#pragma once

#include "base/names.h"
#include "trace/kineto/event_scanner.h"

struct open_slice {
    char *json; /* of the begin event, between margins */
    size_t length;
    uint64_t name_hash;
};
typedef VEC(struct open_slice) open_slice_vec;

struct slice_pairs { /* all zeroes is empty */
    struct names tracks;
    VEC(open_slice_vec) open; /* by track, the innermost last */
    size_t open_count, open_bytes;
    /* These hold the event that was last returned. */
    struct event_scanner *scanner;
    char *json;
    byte_vec args;
};

/* `json` is the text that the event was scanned from. */
void slice_pairs_begin(struct slice_pairs *pairs, const struct trace_event *begin,
                       struct text json);

/* These return an event that is valid until the next call, or NULL. The slice's duration may be
 * negative. */
struct trace_event *slice_pairs_end(struct slice_pairs *pairs, const struct trace_event *end);
struct trace_event *slice_pairs_next_unended(struct slice_pairs *pairs);

void slice_pairs_free(struct slice_pairs *pairs);
