/* The JSON fields of the diagnosis, which a report and a comparison share. */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

/* Adds the verdict, the stragglers and the what-if. */
void json_diagnosis_add(cJSON *root, const struct analysis *analysis);
