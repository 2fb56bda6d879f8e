/* A finding in words. Every view takes its sentences from here. The caller frees each string. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* What it is and who, with no full stop. */
char *finding_text_title(const struct analysis *analysis, const struct finding *finding);

/* One sentence each: what was seen, with its figures; and what to try. */
char *finding_text_summary(const struct analysis *analysis, const struct finding *finding);
char *finding_text_check(const struct analysis *analysis, const struct finding *finding);

/* The title with the gain, on one line. */
void finding_text_write_gain(FILE *out, const struct analysis *analysis,
                             const struct finding *finding);

/* The indented lines under that. At most `max_stragglers` are described in full. */
void finding_text_write_body(FILE *out, const struct analysis *analysis,
                             const struct finding *finding, size_t max_stragglers);
