/* Finds the wait that comes only of ranks, or their profilers, starting at different times. */
#pragma once

#include "merger/alignment.h"

/* Just after the last arrival that is late for that reason. UNKNOWN if there is none that matters.
 */
int64_t start_up_find_end(const struct alignment *alignment);
