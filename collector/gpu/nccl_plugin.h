/* The profiler plugin, which NCCL 2.26 and later load through NCCL_PROFILER_PLUGIN. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether NCCL has given the plugin a communicator. */
bool nccl_plugin_is_active(void);

/* Before version 5 of the interface it is not told what goes into a CUDA graph. */
bool nccl_plugin_misses_captures(void);

/* Whether it is by our own choice that the hooks record in its place. */
bool nccl_plugin_defers_to_hooks(void);

/* NCCL gives all shrinks of a parent one hash. This tells the next communicator's apart, by a
 * number that is equal on its members; 0 takes it back. */
void nccl_plugin_expect_shrink(uint64_t left_out);
