/* Holds the series of a long run: the first in memory, and the rest in a temporary file. Any part
 * of a rank's can be loaded, any number of times. Times are on each rank's own clock. */
#pragma once

#include "trace/series_table.h"

/* A run is long if some rank has this many of either, and its series exceed series_window_size. */
#define LONG_RUN_STEPS 40
#define LONG_RUN_CALLS 4096

struct series_store *series_store_new(void);
void series_store_free(struct series_store *store);

/* Adds a piece from series_blocks_encode to a file's entry. If `*stored` is 0, makes the entry. */
void series_store_add(struct series_store *store, size_t *stored, struct text blocks);

/* Moves what the summary holds to the entry of its first source. */
void series_store_take(struct series_store *store, struct rank_summary *summary);

/* Takes over `ids`, which are then applied to all that is loaded from the entry. */
void series_store_set_ids(struct series_store *store, size_t stored, struct series_ids ids);

/* The bytes that all would take if it were loaded. */
size_t series_store_size(const struct series_store *store);

/* The rank's items, stored or not. */
size_t series_store_count(const struct series_store *store, const struct rank_summary *summary,
                          enum series_kind kind);

/* When the stored item with that index starts. They are only roughly in order. */
int64_t series_store_start_of(const struct series_store *store, const struct rank_summary *summary,
                              enum series_kind kind, size_t index);

struct series_query {
    unsigned kinds;
    /* Items that overlap it, from when they were issued. Readings come with their neighbours. */
    struct interval span;
    /* May be NULL. It sees the groups of the item's own file. */
    bool (*keeps)(const void *context, enum series_kind kind, const void *item);
    const void *context;
};

/* Adds them to the series of `into`, and sorts those. Threads may share the store for this. */
void series_store_load(const struct series_store *store, const struct rank_summary *summary,
                       const struct series_query *query, struct rank_summary *into);
