/* The report for a terminal: the headline, a chart, and tables. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"
#include "report/common/view_options.h"

void text_report_write(FILE *out, const struct analysis *analysis,
                       const struct view_options *options);
