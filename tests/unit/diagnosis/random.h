/* Seeded random numbers that are the same on every machine. */
#pragma once

#include <math.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

/* Between 0 and 1, and neither. SplitMix64. */
static inline double random_uniform(struct random *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return ((double)((bits ^ bits >> 31) >> 12) + 0.5) / 0x1p52;
}

static inline size_t random_below(struct random *random, size_t count)
{
    return (size_t)(random_uniform(random) * (double)count);
}

static inline double random_normal(struct random *random)
{
    double radius = sqrt(-2 * log(random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}

/* Student's t with three degrees of freedom, scaled to a variance of 1. */
static inline double random_heavy_tailed(struct random *random)
{
    double squares = -2 * log(random_uniform(random));
    squares += pow(random_normal(random), 2);
    return random_normal(random) / sqrt(squares);
}

/* Autoregression of order 1, with a mean of 0. */
static inline void random_series(struct random *random, double *values, size_t count, double sigma,
                                 double correlation)
{
    for (size_t i = 0; i < count; i++) {
        double fresh = sigma * random_normal(random);
        values[i] =
            i ? correlation * values[i - 1] + sqrt(1 - correlation * correlation) * fresh : fresh;
    }
}
