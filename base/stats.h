/* The statistics behind the tests of evidence. */
#pragma once

#include "base/memory.h"

typedef VEC(double) double_vec;

double stats_sum(const double *values, size_t count);
/* 0 when empty. */
double stats_mean(const double *values, size_t count);
/* The value that has `place` smaller ones. Reorders `values`, which must hold no NaN. */
double stats_select(double *values, size_t count, size_t place);
/* These reorder `values` too, and give 0 when it is empty. */
double stats_median(double *values, size_t count);
double stats_lower_median(double *values, size_t count);
/* The standard deviation that the median absolute deviation implies. Overwrites `values`. */
double stats_robust_sigma(double *values, size_t count);

int compare_double(const void *a, const void *b);
void stats_sort(double *values, size_t count);

static inline double stats_clamp(double value, double low, double high)
{
    return value < low ? low : value > high ? high : value;
}

/* The probability that Student's t with so many degrees of freedom exceeds `t`. */
double stats_student_tail(double t, double freedom);
/* The inverse, for a `tail` under a half. */
double stats_student_quantile(double tail, double freedom);

double stats_log_choose(double n, double k);
/* The logarithm of the probability of at least `hits` in `trials`. */
double stats_log_binomial_tail(size_t hits, size_t trials, double p);

/* Noise, pooled over series that each have a mean of their own. All zeroes is none yet. */
struct noise {
    double squares, products; /* of the deviations, and of neighbouring ones */
    double count, series;
};

void noise_add(struct noise *noise, const double *values, size_t count);

static inline double noise_freedom(const struct noise *noise)
{
    return noise->count - noise->series;
}

/* The variance of a mean, in two parts. */
struct mean_variance {
    double independent; /* what it would be if neighbours did not resemble each other */
    double persistent;  /* what their resemblance adds, taken as autoregression of order 1 */
};

/* For the mean of `length` values in a row. The correlation is taken to be `caution` standard
 * errors above its estimate. Zeroes without a degree of freedom. */
struct mean_variance noise_of_mean(const struct noise *noise, size_t length, double caution);
