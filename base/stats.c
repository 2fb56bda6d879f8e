#include "base/stats.h"

#include <math.h>

#include "base/numbers.h"
#include "base/select.h"
#include "base/sort.h"

#define SIGMAS_IN_A_MAD 1.4826 /* for normal noise */
#define MAX_CORRELATION 0.9    /* beyond which a short series cannot be told from a constant */
#define MAX_FRACTION_TERMS 300
#define MIN_FOR_KEYS 128

double stats_sum(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

double stats_mean(const double *values, size_t count)
{
    return count ? stats_sum(values, count) / (double)count : 0;
}

int compare_double(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static void swap(double *a, double *b)
{
    double kept = *a;
    *a = *b;
    *b = kept;
}

/* Flipping all but the sign of a negative double's bits gives integers in the doubles' order. */
static int64_t flip_if_negative(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

void stats_sort(double *values, size_t count)
{
    if (count < MIN_FOR_KEYS) {
        sort_inline(values, count, sizeof *values, compare_double);
        return;
    }
    int64_t *keys = memcpy(xmalloc(count * sizeof *keys), values, count * sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = flip_if_negative(keys[i]);
    sort64(keys, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = flip_if_negative(keys[i]);
    memcpy(values, keys, count * sizeof *keys);
    free(keys);
}

double stats_select(double *values, size_t count, size_t place)
{
    return select_double(values, count, place);
}

double stats_lower_median(double *values, size_t count)
{
    return count ? stats_select(values, count, (count - 1) / 2) : 0;
}

double stats_median(double *values, size_t count)
{
    double lower = stats_lower_median(values, count);
    if (count == 0 || count % 2)
        return lower;
    double upper = values[count - 1];
    for (size_t i = count / 2; i < count; i++)
        upper = values[i] < upper ? values[i] : upper;
    return (lower + upper) / 2;
}

double stats_robust_sigma(double *values, size_t count)
{
    double centre = stats_lower_median(values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - centre);
    return SIGMAS_IN_A_MAD * stats_lower_median(values, count);
}

/* lgamma sets a global, so threads cannot share it. */
static double log_gamma(double x)
{
    int sign = 0;
    return lgamma_r(x, &sign);
}

/* The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22), which is
 * summed from the far end. */
static double incomplete_beta(double a, double b, double x)
{
    bool is_mirrored = x > (a + 1) / (a + b + 2);
    if (is_mirrored) {
        swap(&a, &b);
        x = 1 - x;
    }
    double rest = 1;
    for (int term = MAX_FRACTION_TERMS; term > 0; term--) {
        double m = floor(term / 2.0);
        double numerator = term % 2 ? -(a + m) * (a + b + m) : m * (b - m);
        rest = 1 + numerator * x / ((a + term - 1) * (a + term)) / rest;
    }
    double front = a * log(x) + b * log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b);
    double value = x > 0 ? exp(front) / (a * rest) : 0;
    return is_mirrored ? 1 - value : value;
}

double stats_student_tail(double t, double freedom)
{
    freedom = fmin(freedom, 1000); /* as good as normal, and the fraction still converges */
    double tail = incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t)) / 2;
    return t > 0 ? tail : 1 - tail;
}

double stats_student_quantile(double tail, double freedom)
{
    double low = 1e-3, high = 1e9;
    while (high > low * 1.0001) {
        double middle = sqrt(low * high);
        *(stats_student_tail(middle, freedom) > tail ? &low : &high) = middle;
    }
    return high;
}

double stats_log_choose(double n, double k)
{
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1);
}

double stats_log_binomial_tail(size_t hits, size_t trials, double p)
{
    double n = (double)trials, k = (double)hits, sum = 1, term = 1;
    /* At or below the mean the tail is over a half, and its terms could overflow. */
    if (k <= n * p)
        return hits ? log(incomplete_beta(k, n - k + 1, p)) : 0;
    for (size_t more = hits; more < trials && term > 1e-12 * sum; more++) {
        term *= (n - (double)more) * p / (((double)more + 1) * (1 - p));
        sum += term;
    }
    return stats_log_choose(n, k) + k * log(p) + (n - k) * log1p(-p) + log(sum);
}

void noise_add(struct noise *noise, const double *values, size_t count)
{
    double mean = stats_mean(values, count);
    for (size_t i = 0; i < count; i++) {
        noise->squares += (values[i] - mean) * (values[i] - mean);
        noise->products += i ? (values[i] - mean) * (values[i - 1] - mean) : 0;
    }
    noise->count += (double)count;
    noise->series += count > 0;
}

/* How many times larger the variance of a mean of `n` is than with no correlation. */
static double inflation(double correlation, double n)
{
    double rest = 1 - correlation;
    return (1 + correlation) / rest -
           2 * correlation * (1 - pow(correlation, n)) / (n * rest * rest);
}

/* The variance of a mean at that correlation. Taking off each series' own mean has lowered the
 * squares by the variance of that mean. */
static double variance_at(const struct noise *noise, double correlation, size_t length)
{
    double n = noise->count / noise->series;
    correlation = stats_clamp(correlation, 0, MAX_CORRELATION);
    double variance = noise->squares / noise->series / (n - inflation(correlation, n));
    return variance * inflation(correlation, (double)length) / (double)length;
}

struct mean_variance noise_of_mean(const struct noise *noise, size_t length, double caution)
{
    if (noise_freedom(noise) < 1 || noise->squares <= 0)
        return (struct mean_variance){0};
    /* It has lowered the correlation too, by about (1 + 3 times it) / n. */
    double n = noise->count / noise->series, seen = noise->products / noise->squares;
    double stretch = n / fmax(n - 3, n / 2), correlation = (seen + 1 / n) * stretch;
    double doubt = caution * stretch / sqrt(noise_freedom(noise));
    double independent = noise->squares / noise_freedom(noise) / (double)length;
    return (struct mean_variance){
        independent, fmax(variance_at(noise, correlation + doubt, length) - independent, 0)};
}
