/* Integer nanoseconds and small helpers on them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* A time, size or number that the data does not give. It becomes null in JSON. */
#define UNKNOWN INT64_MIN

/* For qsort comparators. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t abs64(int64_t value)
{
    return value < 0 ? -value : value;
}

static inline int64_t clock_now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
    return clock_now_ns(CLOCK_MONOTONIC);
}

/* FNV-1a. Chain calls by passing the last result as `hash`. */
#define HASH_SEED UINT64_C(0xcbf29ce484222325)
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    for (int shift = 0; shift < 64; shift += 8)
        hash = hash_bytes(hash, &(unsigned char){(unsigned char)(number >> shift)}, 1);
    return hash;
}

int compare_int64(const void *a, const void *b);
int compare_int(const void *a, const void *b);

void sort64(int64_t *values, size_t count);

/* Sorts `values`, moves one of each to the front, and returns how many those are. */
size_t sort_distinct64(int64_t *values, size_t count);

/* Sorts `values`. With an even count, the mean of the middle two; 0 when empty. */
int64_t median64(int64_t *values, size_t count);

/* The same, but with an even count the lower of the middle two. */
int64_t lower_median64(int64_t *values, size_t count);

/* The standard deviation that the median absolute value implies for normal noise around 0.
 * Overwrites `deviations`. */
int64_t robust_sigma(int64_t *deviations, size_t count);
