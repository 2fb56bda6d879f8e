/* Gives one rank's processes and threads ids that viewers accept, and keeps their names.
 * The inputs' own ids may be strings, negative or too large, and repeat across ranks. */
#pragma once

#include "base/names.h"
#include "merger/timeline/id_range.h"
#include "trace/event.h"

#define NO_PROCESS SIZE_MAX

enum track_kind {
    TRACK_OWN,   /* the input's process or thread */
    TRACK_EXTRA, /* for slices that overlap others of their thread without nesting */
    TRACK_COUNTER,
    TRACK_ASYNC,
};

struct track_entry {
    size_t process; /* a thread's process, as an index into the entries; or NO_PROCESS */
    int64_t id;     /* 0 until an event uses the track */
    char *name;
    char *label; /* may be NULL */
    int64_t sort_index;
    enum track_kind kind;
    size_t thread; /* of an extra track: the thread whose slices it holds */
};

struct track_ids {
    int64_t process, thread;
};

#define RECENT_THREADS 16

struct track_table { /* set `range`; the rest starts as zeroes */
    struct id_range range;
    int64_t used;
    struct names keys;
    VEC(struct track_entry) entries;
    byte_vec key;
    struct {
        uint64_t key;
        size_t entry; /* never 0, which is a process */
    } recent_threads[RECENT_THREADS];
};

/* True if the metadata event names or orders a track, and so is consumed. */
bool track_table_take_metadata(struct track_table *table, const struct trace_event *event);

/* These return an index into the entries, and give that entry and its process their ids. */
size_t track_table_thread(struct track_table *table, const struct trace_event *event);
size_t track_table_extra(struct track_table *table, size_t thread, uint32_t number);
size_t track_table_named(struct track_table *table, const struct trace_event *event,
                         enum track_kind kind, struct text name);

static inline struct track_ids track_table_ids(const struct track_table *table, size_t index)
{
    const struct track_entry *entry = &table->entries.items[index];
    return (struct track_ids){table->entries.items[entry->process].id, entry->id};
}

/* Call once for each extra track, after the last event, since a thread's name can come late. */
void track_table_name_extra(struct track_table *table, size_t extra);

void track_table_free(struct track_table *table);
