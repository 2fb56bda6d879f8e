/* The step time over the last hours, and the slowdown that only that can show. */
#pragma once

#include "watch/state.h"

/* Some points in a few figures. */
struct trend_level {
    struct trend_point usual; /* the median step, and the mean parts */
    double sigma, least, most;
};

struct trend {              /* all zeroes to start with */
    trend_point_vec past;   /* each stands for 2^doublings windows */
    struct trend_point sum; /* of the windows since */
    size_t summed;
    int doublings;
    size_t explained; /* the last window in which findings explained the slower steps */
    /* Of the slowdown that is told. */
    struct trend_point onset;
    struct trend_level before;
};

/* Adds a window to the state's history, and tells or clears a slowdown. */
void trend_add(struct trend *trend, struct watch_state *state, struct trend_point point);
void trend_free(struct trend *trend);
