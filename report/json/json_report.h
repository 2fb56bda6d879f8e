/* The report as JSON. */
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "analysis/analysis.h"

void report_json(FILE *out, const struct analysis *analysis);

/* The same as a tree, which the HTML page embeds. The caller deletes it. */
cJSON *json_of_report(const struct analysis *analysis);
