/* Tells the recorder which GPUs the process uses, so that it can ask NVML about them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Calls no CUDA function, so it is safe in any callback. */
void devices_saw(uint32_t ordinal);

/* Asks the driver about those that are new. */
void devices_announce(void);

/* Both, for the device of the calling thread's context. */
void devices_announce_current(void);

/* Whether work on that stream goes into a CUDA graph. */
bool devices_is_capturing(void *stream);
