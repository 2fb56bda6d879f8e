/* Describes when a rank is late. This decides nothing. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "trace/format/rank_format.h"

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

struct timing {
    enum pattern pattern;
    size_t count, first, last; /* of slices */
    int64_t every;             /* so many steps, for PATTERN_EVERY */
};

/* A slice is late if its excess reaches `level`. `numbers` are the slices' step numbers, or NULL if
 * they are no steps. */
struct timing timing_of(const double *excess, size_t slices, const int64_t *numbers, double level);

/* The stretch in which late slices outnumber the others the most. Its pattern is not set. */
struct timing timing_densest_stretch(const double *excess, size_t slices, double level);

/* Whether its count and `every` make it PATTERN_EVERY, in so many slices with those numbers. */
bool timing_recurs(const struct timing *timing, size_t slices, int64_t first_number,
                   int64_t last_number);

static inline int64_t greatest_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

const char *pattern_name(enum pattern pattern);
