/* The report as one HTML file. It fills the placeholders in page/page.html, which the assembler
 * embeds with its style and scripts. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

void report_html(FILE *out, const struct analysis *analysis);
