/* Decides whether a rank holds up the job. docs/report.md gives the rules in words. */
#pragma once

#include "analysis/waits.h"

/* Fills in the verdict, its doubt, what was judged, and the stragglers. */
void verdict_decide(struct analysis *analysis, const struct alignment *alignment,
                    const arrival_vec *arrivals, const struct step_range *steps);
