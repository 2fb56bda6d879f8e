/* Summarises a GPU's clock, temperature and throttling readings. */
#pragma once

#include "merger/alignment.h"

#define THROTTLE_REASON_COUNT 7

struct gpu_health {
    int64_t samples;
    int64_t sm_mhz, celsius; /* medians, or UNKNOWN */
    bool knows_throttling;
    double throttled[THROTTLE_REASON_COUNT]; /* the share of the readings that have each reason */
};

/* Uses the readings from the first to the last collective of those steps. */
struct gpu_health gpu_health_of(const struct rank_summary *summary, const struct step_range *steps,
                                const struct alignment *alignment);

/* Adds a later window's. The medians become means of the windows' medians. */
void gpu_health_add(struct gpu_health *sum, const struct gpu_health *more);

/* Of those that have samples. */
struct gpu_health gpu_health_median(const struct gpu_health *all, size_t count);

/* Whether its clock is lower than usual, and some reason for that is far more frequent. */
bool gpu_health_is_throttled(const struct gpu_health *own, const struct gpu_health *usual);

const char *throttle_reason_name(int reason);
