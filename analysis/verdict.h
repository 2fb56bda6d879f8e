/* Decides whether a rank holds up the job. docs/diagnosis.md gives the rules in words. */
#pragma once

#include "analysis/analysis.h"

/* Fills in the verdict, its doubt, what was judged, and the stragglers. */
void verdict_decide(struct analysis *analysis, const struct step_set *set);
