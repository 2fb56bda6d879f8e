/* Measures how late each rank arrives, whatever the reason. */
#pragma once

#include "analysis/steps/step_set.h"

struct lateness {
    int64_t *in_slice;
    int64_t total;
};

/* By rank index. Free with lateness_free. */
struct lateness *lateness_measure(const struct step_set *set);
void lateness_free(struct lateness *lateness);

/* Laid out like the set's cells: each rank's own time beyond the median of its stage, from 0 up.
 * UNKNOWN where it has no step, no peer, or a lost record. The caller frees it. */
int64_t *lateness_by_step(const struct step_set *set);
