/* Turns CUPTI's tracing on and off. It costs the job time, so it is on only while it is needed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collector/gpu/cupti_abi.h"

/* Returns CUPTI's result. `api` must last. */
int cupti_tracing_start(const struct cupti_api *api);

/* Switches if the plan now wants the other state, and records that as happening at `time`. */
void cupti_tracing_follow_plan(int64_t time);

/* For good. Without `disables` it leaves CUPTI as it is: to another tool, or in a forked child. */
void cupti_tracing_stop(bool disables);

bool cupti_tracing_is_on(void);

/* How often it has been turned off after NCCL had launched something. */
int64_t cupti_tracing_samples(void);
