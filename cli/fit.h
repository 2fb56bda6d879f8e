/* Whether a timeline is too large for a browser, and what would fit. */
#pragma once

#include "analysis/analysis.h"
#include "merger/timeline/timeline.h"

/* chrome://tracing fails near this, and Perfetto needs up to four times a trace's size of the
 * 2 GB that a tab usually gets. */
#define DEFAULT_SIZE_LIMIT (500 * INT64_C(1000000))

/* A guess from the number of events; 0 if only some kinds of them are wanted. */
int64_t fit_estimate(const struct timeline *timeline, const struct job *job);

/* A sentence that ends in a command. The caller frees it. */
char *fit_advice(const struct timeline *timeline, const struct analysis *analysis, int64_t size,
                 int64_t limit);
