/* What the times of launches and kernels show of the queue between host and device. */
#pragma once

#include "trace/stretch.h"
#include "trace/summary.h"

#define MIN_QUEUE_DEPTH 4

/* Of the whole file. All zeroes is empty. */
struct launch_queue {
    size_t deepest;
    uint32_t *lengths; /* how many launches took each time, up to that of a free one */
    size_t length_count;
    int64_t balance; /* above 0 if the queue is unused */
};

/* A launch waits for the device when the queue is full. Adds those to the device waits.
 * `launches` are the calls, in any order, and `lead_ups` the operators that stand in for lost ones.
 *
 * If the host launches each kernel only as the one before ends, as with CUDA_LAUNCH_BLOCKING, its
 * launches say nothing of its own pace. The work's issues are then made unknown. */
void launch_queue_analyze(struct launch_queue *queue, struct rank_summary *summary,
                          const struct stretch *stretch, const interval_set *launches,
                          const interval_set *lead_ups);

/* Leaves it empty. */
void launch_queue_free(struct launch_queue *queue);
