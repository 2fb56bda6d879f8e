/* The ranks whose recording no longer has its oldest parts. Each loses them at its own pace. */
#pragma once

#include "trace/load/job.h"

/* One warning for the job, with what is left of that time. */
void lost_starts_warn(struct job *job);

/* A call that starts before this may lack its peers for that reason alone. INT64_MIN if no rank
 * lacks its start. The job must be on one clock. */
int64_t lost_starts_end(const struct job *job);
