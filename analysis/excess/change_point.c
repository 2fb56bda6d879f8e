#include "analysis/excess/change_point.h"

#include <math.h>
#include <string.h>

#include "analysis/steps/thresholds.h"

static double median_of_three(const double *values)
{
    return fmax(fmin(values[0], values[1]), fmin(fmax(values[0], values[1]), values[2]));
}

/* The split of least squares, after a running median has taken out single pauses. */
static size_t best_split(const double *values, size_t count, double *smooth)
{
    for (size_t i = 0; i < count; i++)
        smooth[i] = median_of_three(values + (i == 0 ? 0 : i + 1 == count ? i - 2 : i - 1));
    double mean = stats_mean(smooth, count), deficit = 0, best_score = 0;
    size_t best = 0;
    for (size_t first = 1; first + MIN_REPEATS <= count; first++) {
        deficit += mean - smooth[first - 1];
        double score = deficit / sqrt((double)first * (double)(count - first));
        if (first >= MIN_REPEATS && score > best_score) {
            best = first;
            best_score = score;
        }
    }
    return best;
}

static double median_of(const double *values, size_t count, double *scratch)
{
    return stats_median(memcpy(scratch, values, count * sizeof *values), count);
}

static struct change_point test_split(const double *values, size_t count, size_t first,
                                      double step_length, double *scratch)
{
    size_t later = count - first;
    const double medians[] = {median_of(values, first, scratch),
                              median_of(values + first, later, scratch)};
    for (size_t i = 0; i < count; i++)
        scratch[i] = values[i] - medians[i >= first];
    double least = MIN_HOST_NOISE * step_length, most = MAX_LASTING_NOISE * step_length;
    double reach = BURST_SIGMAS * fmax(stats_robust_sigma(scratch, count), least);
    for (size_t i = 0; i < count; i++)
        scratch[i] =
            stats_clamp(values[i], medians[i >= first] - reach, medians[i >= first] + reach);
    struct noise noise = {0};
    noise_add(&noise, scratch, first);
    noise_add(&noise, scratch + first, later);
    /* It blames no rank, so it can afford more risk. */
    double caution = CAUTION / 3;
    struct mean_variance early = noise_of_mean(&noise, first, caution),
                         late = noise_of_mean(&noise, later, caution);
    double measured = early.independent + late.independent +
                      fmin(early.persistent + late.persistent, 2 * most * most);
    double all = measured + least * least;
    struct change_point change = {first, stats_mean(scratch, first),
                                  stats_mean(scratch + first, later)};
    double freedom = measured > 0 ? noise_freedom(&noise) * pow(all / measured, 2) : INFINITY;
    double chance = stats_student_tail((change.after - change.before) / sqrt(all), freedom);
    /* Neighbouring splits test nearly the same thing, so they count as about log n choices. */
    return chance * log((double)count) < FALSE_ALARM_RATE ? change : (struct change_point){0};
}

struct change_point change_point_find(const double *values, size_t count, double step_length)
{
    if (count < 2 * (size_t)MIN_REPEATS)
        return (struct change_point){0};
    double *scratch = xcalloc(count, sizeof *scratch);
    size_t first = best_split(values, count, scratch);
    struct change_point change = {0};
    if (first)
        change = test_split(values, count, first, step_length, scratch);
    free(scratch);
    return change;
}
