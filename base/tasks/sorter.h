/* An external merge sort: any number of records, in a few times `run_size` of memory. */
#pragma once

#include "base/tasks/spool.h"

/* Records come out by group, then by the parts in turn, and then as they were added. Groups are
 * small numbers. Sorting is fastest if each is nearly in order. */
struct sort_key {
    uint32_t group;
    int64_t parts[3];
};

struct sorted_record {
    struct sort_key key;
    struct text bytes; /* at any alignment; valid until the next record is asked for */
};

struct sorter *sorter_new(struct spill *spill, size_t run_size);

void sorter_add(struct sorter *sorter, const struct sort_key *key, struct text bytes);

/* NULL after the last. Nothing may be added after the first call. */
const struct sorted_record *sorter_next(struct sorter *sorter);

void sorter_free(struct sorter *sorter);
