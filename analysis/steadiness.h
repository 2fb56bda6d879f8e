/* Tells a rank that is late systematically from one that had bad luck. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

/* How late each member of a group was in each slice of the run. */
struct lateness_table {
    size_t members, slices;
    size_t used_slices; /* those in which the group made a collective */
    int64_t *cells;     /* member by member */
    int64_t *all;       /* set by lateness_table_sort */
};

/* Call once, when the cells are filled. The caller frees `cells` and `all`. */
void lateness_table_sort(struct lateness_table *table);

/* In how many slices the member is systematically late, or 0 if it is not. Only a pattern that
 * adds up to `least_total` counts. */
size_t systematic_slices(const struct lateness_table *table, size_t member, int64_t least_total);
