/* Finds the steps of a job that has no step marks, from the way its collectives repeat. */
#pragma once

#include "merger/alignment.h"

/* Whether the job has no marks, or next to none of its collectives lie in them. */
bool infer_steps_is_needed(const struct alignment *alignment);

/* With no marks to tell, the last arrival that is taken for the job's set-up; or UNKNOWN. */
int64_t infer_set_up_end(const struct alignment *alignment);

/* The times at which steps end; empty unless there are at least three. Step 1 lies between the
 * first two. The caller frees it. */
int64_vec infer_step_ends(const struct alignment *alignment);
