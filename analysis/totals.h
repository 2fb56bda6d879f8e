/* What is summed over all the chosen steps, judged or not: each rank's calls and waits, the worst
 * collectives, and the traffic. */
#pragma once

#include "analysis/analysis.h"

void totals_measure(struct analysis *analysis);

/* Adds those of a long run's next window. The traffic then needs traffic_finish. */
void totals_add(struct analysis *run, const struct analysis *window, bool is_first);
