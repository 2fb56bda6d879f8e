/* The report for a terminal: the headline, a chart, and tables. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

void report_text(FILE *out, const struct analysis *analysis);
void report_text_in_full(FILE *out, const struct analysis *analysis);
