/* The report as one HTML file. It fills the placeholders in page/page.html, which the assembler
 * embeds with its style and scripts. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"
#include "report/common/view_options.h"

void html_report_write(FILE *out, const struct analysis *analysis,
                       const struct view_options *options);
