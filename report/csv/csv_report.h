/* The tables of the report as CSV. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"
#include "report/common/view_options.h"

void csv_report_write_ranks(FILE *out, const struct analysis *analysis,
                            const struct view_options *options);
void csv_report_write_steps(FILE *out, const struct analysis *analysis,
                            const struct view_options *options);
void csv_report_write_collectives(FILE *out, const struct analysis *analysis,
                                  const struct view_options *options);
