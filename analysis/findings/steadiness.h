/* Tells a rank that is late systematically from one that is late by chance. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "trace/format/rank_format.h"

/* How much longer than its peers each member of a peer group took in each slice of the run. */
struct excess_table {
    size_t members, slices;
    const int64_t *numbers; /* by slice: that of its step; NULL if the slices are no steps */
    int64_t *cells;         /* member by member */
    bool is_gpu_timed;      /* which lack the runs of slow steps that a busy host has */
    bool by_fastest_third;  /* as in struct excess_basis */
    bool *is_excluded;      /* by member: already a candidate, so no measure of chance */
    /* Set by excess_table_sort. */
    int64_t *sorted, *all; /* each member's cells, and those of all included members */
    size_t included;       /* how many members are not excluded */
};

/* Call when the cells are filled, and after excluding members. */
void excess_table_sort(struct excess_table *table);
void excess_table_free(struct excess_table *table);

/* The excess from which a slice counts as late, or 0 if the member is not late systematically.
 * Only a pattern that adds up to `least_total` counts. */
int64_t systematic_level(const struct excess_table *table, size_t member, int64_t least_total);

#define PATTERNS(X)                                                                                \
    X(PATTERN_SCATTERED, "scattered")                                                              \
    X(PATTERN_THROUGHOUT, "throughout")                                                            \
    X(PATTERN_FROM, "from")                                                                        \
    X(PATTERN_UNTIL, "until")                                                                      \
    X(PATTERN_BETWEEN, "between")                                                                  \
    X(PATTERN_EVERY, "every")

enum pattern {
    PATTERNS(AS_ENUMERATOR)
};

/* When a member is late. */
struct timing {
    enum pattern pattern;
    size_t count, first, last; /* of slices */
    int64_t every;             /* so many steps, for PATTERN_EVERY */
};

struct timing timing_of(const struct excess_table *table, size_t member, int64_t level);
const char *pattern_name(enum pattern pattern);
