/* The memory that CUPTI writes its records into.
 *
 * Any tool can register callbacks of its own at any time. It is then handed our buffers, and may
 * free them; and we may be handed another tool's. So each buffer is a whole block of malloc's, and
 * what we know of it is kept elsewhere. */
#pragma once

#include "collector/gpu/cupti_records.h"

/* Sets spare buffers aside. False if there is no memory even for those. */
bool cupti_buffers_prepare(void);

/* CUPTI's buffer_requested. It runs on the job's own thread, once in a thousand kernels. */
void cupti_buffers_give(uint8_t **bytes, size_t *size, size_t *most_records);

/* Fills in the times of `batch->bytes`. False if that buffer is not ours. */
bool cupti_buffers_look_up(struct cupti_batch *batch);
void cupti_buffers_release(uint8_t *bytes);

/* How many CUPTI holds, and how many have gone either way so far. */
int64_t cupti_buffers_out(void);
int64_t cupti_buffers_moves(void);

/* Whether it has had to use the spare ones, so that tracing should pause. */
bool cupti_buffers_run_low(void);
