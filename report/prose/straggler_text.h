/* The stragglers in words: who, why, when, and what fixing them would gain. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* Describes at most `most` of them in full. */
void straggler_text_write(FILE *out, const struct analysis *analysis, size_t most);

/* One line on what to check next. */
const char *straggler_text_advice(const struct straggler *straggler);
