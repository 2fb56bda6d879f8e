/* The findings of a long run. A gain is the sum of its windows' gains, and one window gives the
 * evidence. */
#pragma once

#include "analysis/windows/straggler_sums.h"

struct finding_sums { /* all zeroes is empty */
    struct names keys;
    VEC(struct finding_sum) list; /* by key */
};

/* Takes over parts of the window's findings. Call after straggler_sums_add. */
void finding_sums_add(struct finding_sums *sums, struct analysis *window,
                      const struct straggler_sums *stragglers, const struct run_table *table);

/* Fills in the list of the run's findings, which have their stragglers. */
void finding_sums_finish(struct finding_sums *sums, struct straggler_sums *stragglers,
                         const struct run_rows *rows);

void finding_sums_free(struct finding_sums *sums);
