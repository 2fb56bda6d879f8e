/* The report as JSON. */
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "analysis/analysis.h"
#include "report/common/view_options.h"

void json_report_write(FILE *out, const struct analysis *analysis,
                       const struct view_options *options);

/* The same as a tree, which the HTML page embeds. The caller deletes it. */
cJSON *json_report_tree(const struct analysis *analysis);
