/* Gives one rank's processes and threads ids that viewers accept, and keeps their names.
 * The inputs' own ids may be strings, negative or too large, and repeat across ranks. */
#pragma once

#include "base/names.h"
#include "merger/timeline/id_range.h"
#include "trace/event.h"

#define NO_PROCESS SIZE_MAX

enum lane_kind {
    LANE_OWN, /* the input's process or thread */
    LANE_EXTRA,
    LANE_COUNTER,
    LANE_ASYNC,
};

struct lane_entry {
    size_t process; /* a thread's process, as an index into the entries; or NO_PROCESS */
    int64_t id;     /* 0 until an event uses the lane */
    char *name;
    char *label; /* may be NULL */
    int64_t sort_index;
    enum lane_kind kind;
    size_t beside; /* an extra lane's thread */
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

/* These return an index into the entries, and give that entry and its process their ids. */
size_t lane_table_thread(struct lane_table *table, const struct trace_event *event);
size_t lane_table_extra(struct lane_table *table, size_t thread, uint32_t number);
size_t lane_table_track(struct lane_table *table, const struct trace_event *event,
                        enum lane_kind kind, struct text name);

static inline struct lane_ids lane_table_ids(const struct lane_table *table, size_t index)
{
    const struct lane_entry *entry = &table->entries.items[index];
    return (struct lane_ids){table->entries.items[entry->process].id, entry->id};
}

/* Call after the last event, since a thread's name can come late. */
void lane_table_name_extras(struct lane_table *table);

void lane_table_free(struct lane_table *table);
