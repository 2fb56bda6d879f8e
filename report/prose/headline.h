/* The findings and the verdict in plain words, with which every report opens. */
#pragma once

#include "analysis/analysis.h"

/* How many are described in full. A further finding gets one line. */
struct headline_size {
    size_t findings, stragglers, stack_groups;
};
#define HEADLINE_USUAL ((struct headline_size){3, 4, 6})
/* For a view that shows the findings in its own way. */
#define HEADLINE_WITHOUT_FINDINGS ((struct headline_size){0, 0, 6})

/* The caller frees it. */
char *headline_make(const struct analysis *analysis, struct headline_size size);
