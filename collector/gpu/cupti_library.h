/* Finds the libcupti that suits the process. */
#pragma once

#include <stdbool.h>

#include "collector/gpu/cupti_abi.h"

/* NULL if there is none. One that is loaded always wins, as two copies would fight. */
void *cupti_library_open(void);

/* Leaves a note if the library will not do. Only call once CUDA has started: without a driver,
 * some versions crash when asked for their number. */
bool cupti_library_bind(void *library, struct cupti_api *api);
