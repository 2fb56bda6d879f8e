/* Binds flows to slices. In JSON a flow's points lie at times. In Perfetto's format they belong to
 * slices. */
#pragma once

#include "merger/timeline/id_range.h"
#include "trace/nesting.h"

#define NO_SLICE UINT32_MAX

struct flow_point {
    int64_t flow, time;
    int64_t slice_start;
    uint32_t track, slice; /* the slice's order; NO_SLICE until it is known */
    char phase;
    bool binds_to_next;
};

/* One end of an arrow. */
struct flow_end {
    int64_t id;
    uint32_t slice;
    bool is_head;
};

struct flows { /* all zeroes is empty */
    VEC(struct flow_point) points;
    VEC(struct flow_end) ends;
};

/* Turns the points into ends, by slice. The tracks must have been through nesting_arrange. What no
 * viewer would draw is left out: a point with no partner or no slice, and an arrow that does not go
 * forward in time. */
void flows_resolve(struct flows *flows, const slice_vec *tracks, const struct id_range *ids);

void flows_write(const struct flows *flows, byte_vec *out, uint32_t slice);
