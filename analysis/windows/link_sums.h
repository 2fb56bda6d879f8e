/* The slow groups and pairs of a long run, summed over the windows that find them slow. */
#pragma once

#include "analysis/analysis.h"

struct link_sums { /* all zeroes is empty */
    struct names keys;
    VEC(struct slow_link) links; /* by key */
};

void link_sums_add(struct link_sums *sums, struct analysis *run, const struct analysis *window);

/* Fills in the links of the run, which has its findings. */
void link_sums_finish(struct link_sums *sums, struct analysis *run);

void link_sums_free(struct link_sums *sums);
