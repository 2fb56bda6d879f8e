/* A comparison of two runs as JSON. */
#pragma once

#include <stdio.h>

#include "analysis/comparison.h"

void comparison_json(FILE *out, const struct comparison *comparison);
