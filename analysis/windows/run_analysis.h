/* Analyses a run of any length. A long one is analysed a window at a time, and the results are put
 * together. docs/scale.md has the method. */
#pragma once

#include "analysis/analysis.h"
#include "merger/windows.h"

/* As analysis_run, for the steps that the windows have chosen. Borrows the windows. */
void run_analysis_make(struct analysis *run, struct windows *windows, int64_t hang_after);

/* As analysis_of_steps. `visit` gets each window's analysis on the way, and may be NULL. */
void run_analysis_of_steps(struct analysis *run, struct windows *windows,
                           void (*visit)(const struct analysis *, void *), void *context);
