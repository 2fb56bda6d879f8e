/* Reads each file of a run into a digest. */
#pragma once

#include "trace/load/job.h"
#include "trace/load/runs.h"

extern const struct errand_kind first_pass_errand;

/* Adds them to the job's ranks, in the run's order. A file that cannot be used gets a warning. */
bool first_pass_run(struct job *job, struct run *run, struct digest_needs needs,
                    struct error *error);
