/* Fits one clock to measurements of its offset. */
#pragma once

#include "base/intervals.h"
#include "merger/clock_map.h"
#include "trace/summary.h"

/* What one collective says about a rank's clock. */
struct end_sample {
    int64_t time;      /* the rank's end, on its own clock */
    int64_t offset;    /* that, minus the other rank's end */
    int64_t low, high; /* the offsets at which each rank had entered before the other left */
    int64_t bytes;
    bool only_bounds; /* the two ends need not be near each other */
    bool is_loose;    /* as in an all-to-all, where a rank with more data steadily ends later */
    bool is_on_host;  /* a thread noticed the ends, whenever it next ran */
};
typedef VEC(struct end_sample) end_sample_vec;

struct clock_fit {
    clock_map map;
    int64_t uncertainty; /* the true offset is no further from the map */
    int64_t precision;   /* how far off it is likely to be */
};

/* Both need at least one sample. `window` is the rank's, on its own clock. Without `ends_together`,
 * as for non-blocking calls, only the wide bounds from entry and exit are used. */
struct clock_fit clock_fit_ends(end_sample_vec *samples, bool ends_together,
                                struct interval window);
struct clock_fit clock_fit_probes(const struct probe *probes, size_t count, struct interval window);
