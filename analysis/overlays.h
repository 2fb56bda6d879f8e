/* What the analysis adds to a timeline, and which steps and ranks are most worth viewing. */
#pragma once

#include "analysis/analysis.h"
#include "merger/timeline/overlay.h"

/* They are made one window at a time. */
struct overlays {
    struct overlay *ranks; /* by rank index */
    int64_t arrows;        /* how many there are */
    size_t count;
    struct overlay_draft *drafts;
    struct spill spill;
};

void overlays_start(struct overlays *overlays, size_t rank_count);

/* Adds the collectives and steps of the next window. Each rank gets those within its entry of
 * `spans`. */
void overlays_add(struct overlays *overlays, const struct analysis *analysis,
                  const struct interval *spans);

/* Call after the last of those. */
void overlays_finish(struct overlays *overlays);
void overlays_free(struct overlays *overlays);

/* Finds the judged step and the rank with the greatest lateness, among the stragglers if there are
 * any. False if no lateness is known. */
bool overlays_worst_cell(const struct analysis *analysis, size_t *step, size_t *rank_index);

#define MAX_RANKS_AROUND 7

/* That rank, the worst stragglers, and the ranks that waited longest for it in that step; sorted.
 */
int_vec overlays_ranks_around(const struct analysis *analysis, const straggler_vec *stragglers,
                              size_t step, size_t rank_index);

/* From the earliest start of step `first` to the latest end of step `last`. */
struct interval overlays_time_of(const struct analysis *analysis, size_t first, size_t last);
