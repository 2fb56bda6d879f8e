/* Pairs the points of flows into arrows. In JSON a flow's points lie at times. In Perfetto's format
 * the ends of an arrow belong to slices. */
#pragma once

#include "merger/timeline/id_range.h"
#include "merger/timeline/perfetto_slices.h"

struct flow_point {
    struct slice_place place; /* its `start` is the point's time */
    int64_t phase;
};

/* `points` is a sorter that holds nothing else. */
void flows_add_point(struct sorter *points, int64_t flow, const struct flow_point *point);

/* What no viewer would draw is left out: a point with no partner, and an arrow that does not go
 * forward in time. */
void flows_make_arrows(struct sorter *points, struct sorter *slices, const struct id_range *ids);
