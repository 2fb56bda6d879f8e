/* Estimates how far a file's GPU times are off its host times, from cause and effect.
 * docs/clocks.md has the method. */
#pragma once

#include "trace/launches.h"

/* The GPU's times less the host's, as a line. All zeroes if they agree. */
struct gpu_clock {
    int64_t pivot, offset;
    double slope;
};

#define GPU_CLOCK_SLICES 16

/* From a launch to the start of its kernel: the offset, the latency, and any time in the queue. */
struct lag {
    int64_t time, length;
};

struct gpu_clock_evidence {
    struct lag prompt[GPU_CLOCK_SLICES]; /* the shortest in each slice of the launches' span */
    int64_t shortest;                    /* of all lags */
    int64_t earliest_return;             /* the most by which work outlasts its synchronisation */
    int64_t unawaited;                   /* the last end of what was launched since the last one */
};

struct gpu_clock_evidence gpu_clock_no_evidence(void);

/* `device_syncs` are the calls that wait for all of the device, as a normal set. */
void gpu_clock_gather(struct gpu_clock_evidence *evidence, const struct launches *launches,
                      const struct rank_summary *summary, const interval_set *device_syncs,
                      const struct stretch *stretch);

/* `span` is that of the launches. */
struct gpu_clock gpu_clock_fit(const struct gpu_clock_evidence *evidence, struct interval span);

static inline bool gpu_clock_is_off(const struct gpu_clock *clock)
{
    return clock->offset != 0 || clock->slope != 0;
}

static inline int64_t gpu_clock_offset_at(const struct gpu_clock *clock, int64_t time)
{
    return clock->offset + (int64_t)(clock->slope * ((double)time - (double)clock->pivot));
}
