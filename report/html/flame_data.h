/* The frames of a finding's differential flame graph. */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

/* Adds "flame", which is null for a finding with no stacks. */
void flame_data_add(cJSON *entry, const struct analysis *analysis, const struct finding *finding);
