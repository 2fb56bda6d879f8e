/* Reads each file of a run into a summary. */
#pragma once

#include "trace/load/job.h"
#include "trace/load/runs.h"

extern const struct task_kind summarize_task;

/* Adds them to the job's ranks, in the run's order, and gives a long run a store. A file that
 * cannot be used gets a warning. */
bool summarize_run(struct job *job, struct run *run, struct summary_needs needs,
                   struct error *error);
