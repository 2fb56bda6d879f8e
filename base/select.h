/* Picks one of the sorted values without sorting them all. These reorder the values. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Leaves none before that place greater, and none after it less. */
int64_t select64(int64_t *values, size_t count, size_t place);
double select_double(double *values, size_t count, size_t place);

/* 0 if there are none. */
static inline int64_t select_lower_median(int64_t *values, size_t count)
{
    return count ? select64(values, count, (count - 1) / 2) : 0;
}

/* The mean of the middle two, rounded down; 0 if there are none. */
int64_t select_median(int64_t *values, size_t count);
