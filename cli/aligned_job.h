/* What report, compare and merge do before their own work: load a job and align it. */
#pragma once

#include "cli/input_options.h"
#include "merger/windows.h"

/* Loads and aligns the job, hands it to `use`, prints the warnings, and returns the exit status.
 * In a sharded run only the first process calls `use`. */
int with_aligned_job(const char *command, const struct input_choice *choice,
                     bool (*use)(struct windows *, void *, struct error *), void *context);
