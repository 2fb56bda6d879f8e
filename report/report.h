/* The views of one analysis. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

void report_text(FILE *out, const struct analysis *analysis);
void report_json(FILE *out, const struct analysis *analysis);

/* The verdict in plain words, a sentence a line. The caller frees it. */
char *report_summary(const struct analysis *analysis);
