/* The tables of the report as CSV. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

void report_csv_ranks(FILE *out, const struct analysis *analysis);
void report_csv_steps(FILE *out, const struct analysis *analysis);
void report_csv_collectives(FILE *out, const struct analysis *analysis);
