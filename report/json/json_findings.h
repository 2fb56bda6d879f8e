/* `findings[]`, for a report and for each side of a comparison. */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

void json_findings_add(cJSON *root, const struct analysis *analysis);
void json_finding_fill(cJSON *entry, const struct analysis *analysis,
                       const struct finding *finding);
