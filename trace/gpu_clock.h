/* Estimates how far a file's GPU times are off its host times, from cause and effect.
 * docs/clocks.md has the method. */
#pragma once

#include "trace/launches.h"

/* The GPU's times less the host's, as a line. All zeroes if they agree. */
struct gpu_clock {
    int64_t pivot, offset;
    double slope;
};

/* `device_syncs` are the calls that wait for all of the device, as a normal set. */
struct gpu_clock gpu_clock_fit(const struct launches *launches, const struct rank_summary *summary,
                               const interval_set *device_syncs);

static inline int64_t gpu_clock_offset_at(const struct gpu_clock *clock, int64_t time)
{
    return clock->offset + (int64_t)(clock->slope * ((double)time - (double)clock->pivot));
}
