/* A comparison of two runs, for a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/comparison.h"

void text_comparison_write(FILE *out, const struct comparison *comparison);
