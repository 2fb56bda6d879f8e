/* Reads the verdict off the findings, unless the input cannot support one. docs/diagnosis.md gives
 * the rules in words. */
#pragma once

#include "analysis/analysis.h"

#define MAX_UNMATCHED_SHARE 0.1 /* beyond which a late rank may be hidden */

/* Runs the detectors. Needs `ranks`, `judged` and `traffic`. Fills in the findings, the unjudged
 * steps, the verdict with its reason, the stragglers and the gain. */
void verdict_decide(struct analysis *analysis, const struct step_set *set,
                    const struct suspects *suspects);

/* For a long run, which has its findings and its stall. `reason` counts if no rank is named. */
void verdict_set(struct analysis *analysis, enum inconclusive_reason reason);

/* A hang overrides any other verdict, and no rank is named as slow. */
void verdict_set_hang(struct analysis *analysis);
