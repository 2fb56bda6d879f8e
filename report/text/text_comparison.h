/* A comparison of two runs, for a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/comparison.h"

void comparison_text(FILE *out, const struct comparison *comparison);
