/* The data behind the page's heat map and step view. Its size is bounded for any job. */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

void chart_data_add(cJSON *root, const struct analysis *analysis);
