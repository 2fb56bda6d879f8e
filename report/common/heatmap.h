/* The steps of a job, reduced to the columns of a heat map. Each column keeps its worst value. */
#pragma once

#include "analysis/analysis.h"

/* Consecutive steps, as indices into the step table. */
struct column {
    size_t first, last;
    size_t worst; /* the one with the greatest lateness; a judged one, if there is any */
};
typedef VEC(struct column) column_vec;

/* At most `most` columns, over the steps that --steps chose or over the judged ones. */
column_vec heatmap_columns(const struct analysis *analysis, size_t most, bool judged_only);

/* The rank's greatest lateness in the column, or UNKNOWN. */
int64_t heatmap_lateness(const struct analysis *analysis, size_t rank_index,
                         const struct column *column);

/* The lateness that is drawn strongest. It is never so small that a healthy job would look slow. */
int64_t heatmap_full_scale(const struct analysis *analysis);

/* Rank indices: the stragglers, worst first, and then the others by their lateness. The caller
 * frees it. */
size_t *heatmap_ranks_worst_first(const struct analysis *analysis);

/* What a rank is doing at some moment of a step. */
enum shade {
    SHADE_NONE,
    SHADE_COMPUTE,
    SHADE_WAIT,
    SHADE_TRANSFER,
    SHADE_INPUT,
    SHADE_OTHER,
    SHADE_COUNT
};

/* One rank's time, by shade. A moment takes the first shade that applies, so each set includes the
 * sets before it. */
struct layers {
    interval_set up_to[SHADE_OTHER];
};

struct layers layers_make(const struct rank_summary *summary, const struct rank_waits *waits);
void layers_free(struct layers *layers);

/* Cuts `span` into equal parts, and gives each the shade that fills most of it within `present`. */
void layers_shade(const struct layers *layers, struct interval present, struct interval span,
                  enum shade *shades, size_t count);
