/* The verdict in plain words, with which every report opens. */
#pragma once

#include "analysis/analysis.h"

#define DEFAULT_STRAGGLERS_SHOWN 4

/* One sentence to a line. At most `max_stragglers` are described in full. The caller frees it. */
char *headline_make(const struct analysis *analysis, size_t max_stragglers);
