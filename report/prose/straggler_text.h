/* The named ranks in words: who, why, when, and what fixing them would gain. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* Tells of at most so many in full. */
void stragglers_describe(FILE *out, const struct analysis *analysis, size_t most);

/* One line on what to check next. */
const char *straggler_advice(const struct straggler *straggler);
