/* What the analysis adds to one rank's timeline. Times are on the common clock. It stays with the
 * first process, mostly in a spill, and is written there. */
#pragma once

#include "base/tasks/spool.h"
#include "trace/summary.h"

struct overlay_call {
    int64_t start, split, end; /* it waits up to `split`, and transfers from there */
    int64_t bytes;
    /* Arrows are numbered from 1 across the job, and run from transfer to transfer. */
    int64_t arrow_in, first_arrow_out;
    int arrows_out, last_rank;
    enum collective_op op;
    int peer_is_guess; /* not a bool, so that there is no padding to spill */
};

struct overlay_sample {
    int64_t time, lateness;
};

struct overlay {
    struct spool calls, samples; /* each by time */
};

static inline bool overlay_is_empty(const struct overlay *overlay)
{
    return spool_is_empty(&overlay->calls) && spool_is_empty(&overlay->samples);
}
