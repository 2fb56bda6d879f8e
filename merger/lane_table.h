/* Gives one rank's processes and threads ids that viewers accept, and keeps their names.
 * The inputs' own ids may be strings, negative or too large, and repeat across ranks. */
#pragma once

#include "base/names.h"
#include "merger/id_range.h"
#include "trace/event.h"

#define NO_PROCESS SIZE_MAX

struct lane_entry {
    size_t process; /* a thread's process, as an index into the entries; or NO_PROCESS */
    int64_t id;     /* 0 until an event uses the lane */
    char *name;
    char *label; /* may be NULL */
    int64_t sort_index;
};

struct lane_ids {
    int64_t process, thread;
};

struct lane_table { /* set the first; the rest starts as zeroes */
    struct id_range range;
    int64_t used;
    struct names keys;
    VEC(struct lane_entry) entries;
    byte_vec key;
};

/* True if the metadata event names or orders a lane, and so is used up. */
bool lane_table_take_metadata(struct lane_table *table, const struct trace_event *event);

struct lane_ids lane_table_use(struct lane_table *table, const struct trace_event *event);

void lane_table_free(struct lane_table *table);
