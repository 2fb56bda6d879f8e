/* The steps that are neither judged nor start-up, such as those whose kernels were not sampled. */
#pragma once

#include "analysis/steps/step_set.h"

/* Whether such a step's time counts. `index` is into the table, which must have a judged step. */
bool unjudged_counts(const struct step_set *set, size_t index);

/* By step of the rank's summary: its length on the host, less the time by which the host had run
 * ahead of its GPU, or less its part in `known`, a stall. 0 if it does not count. The caller frees
 * it. */
int64_t *unjudged_host_times(const struct step_set *set, size_t rank_index, struct interval known);

/* The median judged step. */
int64_t unjudged_usual_step(const struct step_set *set);
