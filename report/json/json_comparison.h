/* A comparison of two runs as JSON. */
#pragma once

#include <stdio.h>

#include "analysis/comparison.h"

void json_comparison_write(FILE *out, const struct comparison *comparison);
