/* Finds the steps of a job that has no step marks, from the way its collectives repeat. */
#pragma once

#include "merger/alignment.h"

/* The times at which steps end, from `since` on; empty unless there are at least three. The caller
 * frees it. */
int64_vec infer_step_ends(const struct alignment *alignment, int64_t since);
