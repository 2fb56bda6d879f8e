#include "analysis/excess/timing.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

#define FAR_LESS 4 /* times */

const char *pattern_name(enum pattern pattern)
{
    static const char *const names[] = {PATTERNS(AS_NAME)};
    return names[pattern];
}

struct timing timing_densest_stretch(const double *excess, size_t slices, double level)
{
    struct timing best = {0}, current = {0};
    double best_score = 0, score = 0;
    for (size_t i = 0; i < slices; i++) {
        if (score <= 0) {
            current = (struct timing){.first = i};
            score = 0;
        }
        score += fmax(fmin(excess[i] - level, level), -level);
        current.count += excess[i] >= level;
        current.last = i;
        best = score > best_score ? current : best;
        best_score = fmax(best_score, score);
    }
    return best;
}

/* Whether the slices outside the stretch are clearly on time, and not merely a little less late. */
static bool stands_apart(const double *excess, size_t slices, const struct timing *stretch)
{
    double inside = 0, outside = 0, length = (double)(stretch->last - stretch->first + 1);
    for (size_t i = 0; i < slices; i++)
        *(i >= stretch->first && i <= stretch->last ? &inside : &outside) += excess[i];
    return outside * length * FAR_LESS <= inside * ((double)slices - length);
}

bool timing_recurs(const struct timing *timing, size_t slices, int64_t first_number,
                   int64_t last_number)
{
    double span = (double)(last_number - first_number) + 1;
    return timing->every > 1 && timing->count >= MIN_REPEATS &&
           (double)timing->count < NEARLY_ALWAYS * (double)slices &&
           (double)timing->count >= NEARLY_ALWAYS * floor(span / (double)timing->every);
}

struct timing timing_of(const double *excess, size_t slices, const int64_t *numbers, double level)
{
    struct timing timing = {0};
    for (size_t i = 0; i < slices; i++) {
        if (excess[i] < level)
            continue;
        if (timing.count && numbers)
            timing.every = greatest_divisor(abs64(numbers[i] - numbers[timing.last]), timing.every);
        timing.first = timing.count++ ? timing.first : i;
        timing.last = i;
    }
    struct timing dense = timing_densest_stretch(excess, slices, level);
    bool from_start = dense.first == 0, to_end = dense.last + 1 == slices;
    bool is_stretch = numbers && dense.count >= MIN_REPEATS &&
                      (double)dense.count >= NEARLY_ALWAYS * (double)timing.count &&
                      (double)dense.count >= NEARLY_ALWAYS * (double)(dense.last - dense.first + 1);
    if (numbers && timing_recurs(&timing, slices, numbers[0], numbers[slices - 1])) {
        timing.pattern = PATTERN_EVERY;
    } else if (is_stretch && (dense.first > 1 || dense.last + 2 < slices) &&
               stands_apart(excess, slices, &dense)) {
        timing.pattern = from_start ? PATTERN_UNTIL : to_end ? PATTERN_FROM : PATTERN_BETWEEN;
        timing.first = dense.first;
        timing.last = dense.last;
    } else if ((double)timing.count >= NEARLY_ALWAYS * (double)slices) {
        timing.pattern = PATTERN_THROUGHOUT;
    }
    return timing;
}
