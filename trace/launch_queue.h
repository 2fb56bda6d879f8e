/* What the times of launches and kernels show of the queue between host and device. */
#pragma once

#include "trace/summary.h"

#define MIN_QUEUE_DEPTH 4

/* A launch waits for the device when the queue is full. Adds those to the device waits.
 * `launches` are the calls, in any order, and `lead_ups` the operators that stand in for lost ones.
 */
void launch_queue_find_waits(struct activity *activity, const interval_set *launches,
                             const interval_set *lead_ups);

/* Whether the host launches each kernel only as the one before ends, as with CUDA_LAUNCH_BLOCKING.
 * Its launches then say nothing of its own pace. */
bool launch_queue_is_unused(const struct rank_summary *summary);
