/* The steps of a job, reduced to what a picture has room for. No outlier is lost on the way. */
#pragma once

#include "analysis/analysis.h"

/* Periods in a row. */
struct column {
    size_t first, last;
    size_t worst; /* the one with the greatest lateness; a judged one, if there is any */
};
typedef VEC(struct column) column_vec;

/* Of the periods that --steps chose, or of the judged ones. */
column_vec heatmap_columns(const struct analysis *analysis, size_t most, bool judged_only);

/* The rank's greatest lateness in the column, or UNKNOWN. */
int64_t heatmap_lateness(const struct analysis *analysis, size_t rank_index,
                         const struct column *column);

/* The lateness that is drawn strongest. It is never so small that a healthy job would look ill. */
int64_t heatmap_full_scale(const struct analysis *analysis);

/* The named ranks, worst first, and then the others by their lateness. The caller frees it. */
size_t *heatmap_ranks_worst_first(const struct analysis *analysis);

enum shade {
    SHADE_NONE,
    SHADE_COMPUTE,
    SHADE_WAIT,
    SHADE_TRANSFER,
    SHADE_INPUT,
    SHADE_OTHER,
    SHADE_COUNT
};

/* One rank's time. Each set also holds those before it, since a moment has the first that applies.
 */
struct layers {
    interval_set up_to[SHADE_OTHER];
};

struct layers layers_make(const struct rank_summary *summary, const struct rank_waits *waits);
void layers_free(struct layers *layers);

/* Cuts `span` into equal parts, and gives each the shade that fills most of it within `present`. */
void layers_shade(const struct layers *layers, struct interval present, struct interval span,
                  enum shade *shades, size_t count);
