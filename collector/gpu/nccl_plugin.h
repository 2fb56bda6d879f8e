/* The profiler plugin, which NCCL 2.26 and later load through NCCL_PROFILER_PLUGIN. */
#pragma once

#include <stdbool.h>

/* Whether NCCL has given the plugin a communicator. */
bool nccl_plugin_is_active(void);
