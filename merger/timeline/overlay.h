/* What the analysis adds to one rank's timeline. Times are on the common clock. */
#pragma once

#include "trace/summary.h"

struct overlay_call {
    int64_t start, split, end; /* it waits up to `split`, and transfers from there */
    int64_t bytes;
    /* Arrows are numbered from 1 across the job, and run from transfer to transfer. */
    int64_t arrow_in, first_arrow_out;
    int arrows_out, last_rank;
    enum collective_op op;
    bool peer_is_guess;
};

struct overlay_sample {
    int64_t time, lateness;
};

struct overlay {
    VEC(struct overlay_call) calls; /* by start */
    VEC(struct overlay_sample) samples;
};

static inline void overlay_free(struct overlay *overlay)
{
    VEC_FREE(overlay->calls);
    VEC_FREE(overlay->samples);
}
