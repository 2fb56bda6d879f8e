/* Decides which suspects to name, by what they cost, and says why each is slow. */
#pragma once

#include "analysis/analysis.h"

/* Fills in the stragglers, the gain and any heavy stage. Returns whether only the clocks'
 * uncertainty kept a rank from being named. */
bool stragglers_name(struct analysis *analysis, const struct step_set *set);

/* Names nobody after all. */
void stragglers_withdraw(struct analysis *analysis);
