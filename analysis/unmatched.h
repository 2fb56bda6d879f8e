/* Counts the calls that found no match, and warns of them. */
#pragma once

#include "merger/alignment.h"

/* Beside the ranks' counts of unmatched collectives. */
struct unmatched_calls {
    size_t p2p;
    const struct rank_summary *with_p2p; /* the first that has any */
    /* Those that only their names describe. */
    size_t kernels, all_kernels;
    const struct communicator *of_kernels; /* the first that has any */
};

struct analysis;

void unmatched_count(struct analysis *analysis);
/* Adds those of a long run's window. */
void unmatched_add(struct analysis *run, const struct unmatched_calls *more);
void unmatched_warn(const struct analysis *analysis);
