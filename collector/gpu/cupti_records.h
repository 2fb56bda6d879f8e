/* Turns CUPTI's activity records into ours. */
#pragma once

#include <stdbool.h>

#include "collector/gpu/cupti_abi.h"

struct cupti_batch {
    uint8_t *bytes;
    size_t used;
    int64_t requested; /* on the monotonic clock */
    int64_t epoch;     /* the wall clock's at that time */
    bool forced;       /* so it may hold kernels that have not finished */
};

/* Runs on CUPTI's thread or ours, and may wait a little for room in the ring. Returns how many
 * records tell of work on the GPU. */
int64_t cupti_records_decode(const struct cupti_api *api, const struct cupti_batch *batch);

/* Call once the batches of a flush that was forced at `time` are decoded. */
void cupti_records_end_forced(int64_t time);

/* Our number for a call of the driver or the runtime, or -1 if it is not recorded. */
int cupti_function_of(enum activity_kind kind, uint32_t callback_id);

/* No callback id that is recorded is as large as this. */
#define CALLBACK_ID_LIMIT 1024

/* How many kernels of CUDA graphs have been decoded. */
int64_t cupti_records_graph_kernels(void);
