/* The words and figures behind each finding on the page. Their size does not grow with the steps.
 */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

void finding_data_add(cJSON *root, const struct analysis *analysis);
