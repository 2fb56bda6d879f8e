/* What the analysis adds to a timeline, and which steps and ranks are most worth viewing. */
#pragma once

#include "analysis/analysis.h"
#include "merger/timeline/overlay.h"

/* By rank index, each within that rank's entry of `spans`. Sets `arrows` to their number. The
 * caller frees it. */
struct overlay *overlays_make(const struct analysis *analysis, const struct interval *spans,
                              int64_t *arrows);

/* Finds the judged step and the rank with the greatest lateness, among the stragglers if there are
 * any. False if no lateness is known. */
bool overlays_worst_cell(const struct analysis *analysis, size_t *step, size_t *rank_index);

#define MAX_RANKS_AROUND 7

/* That rank, the worst stragglers, and the ranks that waited longest for it in that step; sorted.
 */
int_vec overlays_ranks_around(const struct analysis *analysis, size_t step, size_t rank_index);

/* From the earliest start of step `first` to the latest end of step `last`. */
struct interval overlays_time_of(const struct analysis *analysis, size_t first, size_t last);
