/* What the analysis adds to a timeline, and the part of it that is most worth a look. */
#pragma once

#include "analysis/analysis.h"
#include "merger/timeline/overlay.h"

/* By rank index, within each slot's span. Sets how many arrows there are. The caller frees it. */
struct overlay *overlays_make(const struct analysis *analysis, const struct interval *spans,
                              int64_t *arrows);

/* The judged period and the slot with the greatest lateness, among the named ranks if there are
 * any. False if no lateness is known. */
bool overlays_worst_cell(const struct analysis *analysis, size_t *step, size_t *rank_index);

#define MOST_RANKS_AROUND 7

/* That rank, the named ones, and those that waited longest for it in the period; sorted, and few.
 */
int_vec overlays_ranks_around(const struct analysis *analysis, size_t step, size_t rank_index);

/* From when the first rank begins the first period until the last has ended the last. */
struct interval overlays_time_of(const struct analysis *analysis, size_t first, size_t last);
