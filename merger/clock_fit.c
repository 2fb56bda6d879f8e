#include "merger/clock_fit.h"

#include <math.h>

#include "base/select.h"

/* What a clock is assumed to drift where nothing measured it. Quartz is rated to this. */
#define ASSUMED_DRIFT 50e-6
/* Two clocks at the opposite ends of that, with as much again for the error of the fit. */
#define MAX_STEADY_DRIFT (4 * ASSUMED_DRIFT)
#define MAX_FITTED_DRIFT 0.01 /* of a clock that is being slewed */
#define MIN_SAMPLES_FOR_SCATTER 3
#define MIN_SAMPLES_FOR_DRIFT 8
#define MAX_LOOSE_RATIO 32 /* beyond which the tight ends are too sparse to follow a clock */
#define BLOCK_SIZE 8       /* enough samples for their median to follow the clock, not the noise */

/* One rank can leave steadily later than another, which no amount of data reveals. In real traces
 * it grows with the transfer, from 1 us to 30 us. */
#define BIAS_PER_TRANSFER 0.05
#define MIN_BIAS (3 * MICROSECOND)
#define MAX_BIAS (30 * MICROSECOND)

struct samples {
    const struct end_sample *items;
    size_t count;
    int64_t *scratch; /* room for `count` values */
    bool is_steady;   /* the clock is taken to be neither slewed nor stepped */
};

struct line {
    int64_t pivot, offset;
    double slope;
    int64_t sigma; /* of the samples around it */
};

static int64_t line_at(const struct line *line, int64_t time)
{
    return line->offset + llround(line->slope * (double)(time - line->pivot));
}

static struct samples subrange(struct samples all, size_t begin, size_t end)
{
    return (struct samples){all.items + begin, end - begin, all.scratch, all.is_steady};
}

static int64_t median_residual(struct samples samples, const struct line *line)
{
    for (size_t i = 0; i < samples.count; i++)
        samples.scratch[i] = samples.items[i].offset - line_at(line, samples.items[i].time);
    return select_median(samples.scratch, samples.count);
}

static struct line line_with_slope(struct samples samples, double slope)
{
    struct line line = {.pivot = samples.items[samples.count / 2].time, .slope = slope};
    line.offset = median_residual(samples, &line);
    for (size_t i = 0; i < samples.count; i++)
        samples.scratch[i] -= line.offset;
    line.sigma = robust_sigma(samples.scratch, samples.count);
    return line;
}

/* The median slope between samples half the run apart, which outliers do not move. */
static double robust_slope(struct samples samples)
{
    const double scale = 1e12;
    size_t half = samples.count / 2;
    for (size_t i = 0; i < half; i++) {
        const struct end_sample *from = &samples.items[i], *to = from + half;
        double slope =
            (double)(to->offset - from->offset) / (double)max64(to->time - from->time, 1);
        samples.scratch[i] = llround(scale * fmax(-1, fmin(slope, 1)));
    }
    return (double)select_median(samples.scratch, half) / scale;
}

static int64_t span_of(struct samples samples)
{
    return samples.items[samples.count - 1].time - samples.items[0].time;
}

/* Drift counts only if it moves the offset by clearly more than the noise could. */
static struct line fit_line(struct samples samples)
{
    if (samples.count >= MIN_SAMPLES_FOR_DRIFT) {
        struct line sloped = line_with_slope(samples, robust_slope(samples));
        double moved = fabs(sloped.slope) * (double)span_of(samples);
        double noise = (double)sloped.sigma * fmax(1, 20 / sqrt((double)samples.count));
        double limit = samples.is_steady ? MAX_STEADY_DRIFT : MAX_FITTED_DRIFT;
        if (moved > fmax(noise, 2 * MICROSECOND) && fabs(sloped.slope) < limit)
            return sloped;
    }
    return line_with_slope(samples, 0);
}

static int64_t local_noise(struct samples samples)
{
    for (size_t i = 1; i < samples.count; i++)
        samples.scratch[i - 1] = samples.items[i].offset - samples.items[i - 1].offset;
    return robust_sigma(samples.scratch, samples.count - 1);
}

/* Where to split the samples if one line does not fit them; otherwise 0. A stepped clock is split
 * at its step, and a wandering one in the middle. */
static size_t find_cut(struct samples samples, const struct line *line)
{
    size_t block = (size_t)max64(BLOCK_SIZE, (int64_t)samples.count / 32);
    if (samples.is_steady || samples.count < 2 * block)
        return 0;
    int64_t worst = 0, biggest_jump = 0, previous = 0;
    size_t jump_block = 0;
    for (size_t begin = 0; begin + block <= samples.count; begin += block) {
        int64_t level = median_residual(subrange(samples, begin, begin + block), line);
        worst = max64(worst, abs64(level));
        if (begin && abs64(level - previous) > abs64(biggest_jump)) {
            biggest_jump = level - previous;
            jump_block = begin;
        }
        previous = level;
    }
    if (worst <= max64(4 * local_noise(samples), MAX_BIAS))
        return 0;
    if (abs64(biggest_jump) * 2 < worst)
        return samples.count / 2;

    /* Put the step where a threshold halfway between the two levels best separates the samples. */
    struct samples before = subrange(samples, jump_block - block, jump_block);
    int64_t midway = median_residual(before, line) + biggest_jump / 2, votes = 0, best_votes = -1;
    size_t cut = jump_block;
    for (size_t i = jump_block - block; i + 1 < jump_block + block; i++) {
        int64_t residual = samples.items[i].offset - line_at(line, samples.items[i].time);
        votes += (residual < midway) == (biggest_jump > 0) ? 1 : -1;
        if (votes > best_votes) {
            best_votes = votes;
            cut = i + 1;
        }
    }
    return cut;
}

static void add_knot(clock_map *map, int64_t time, int64_t offset)
{
    /* Time must run forwards on both clocks. */
    if (map->count == 0 ||
        (time > VEC_LAST(*map).time && time - offset > VEC_LAST(*map).time - VEC_LAST(*map).offset))
        VEC_PUSH(*map, (struct knot){time, offset});
}

static void add_line(clock_map *map, struct samples samples, const struct line *line)
{
    int64_t first = samples.items[0].time;
    add_knot(map, first, line_at(line, first));
    add_knot(map, first + span_of(samples), line_at(line, first + span_of(samples)));
}

/* Three standard errors of a median. */
static int64_t median_error(int64_t sigma, size_t count)
{
    return (int64_t)(3 * 1.25 * (double)sigma / sqrt((double)count));
}

static void fit_segments(struct samples samples, struct clock_fit *fit, int depth)
{
    const int max_depth = 24;
    struct line line = fit_line(samples);
    size_t cut = depth < max_depth ? find_cut(samples, &line) : 0;
    if (cut) {
        fit_segments(subrange(samples, 0, cut), fit, depth + 1);
        fit_segments(subrange(samples, cut, samples.count), fit, depth + 1);
        return;
    }
    add_line(&fit->map, samples, &line);
    fit->precision = max64(fit->precision, median_error(line.sigma, samples.count));
    fit->uncertainty = max64(fit->uncertainty, line.sigma);
}

static int64_t shortest_span(const struct end_sample *sample)
{
    return min64(sample->offset - sample->low, sample->high - sample->offset);
}

static int64_t end_bias(struct samples samples)
{
    for (size_t i = 0; i < samples.count; i++)
        samples.scratch[i] = shortest_span(&samples.items[i]);
    double transfer = (double)select_median(samples.scratch, samples.count);
    return max64(MIN_BIAS, min64((int64_t)(BIAS_PER_TRANSFER * transfer), MAX_BIAS));
}

static int64_t drift_allowance(int64_t measured_at, struct interval window)
{
    int64_t middle = window.start + (window.end - window.start) / 2;
    return (int64_t)(ASSUMED_DRIFT * (double)abs64(middle - measured_at));
}

/* Small messages end together far more closely than large ones, and have almost no bias. If there
 * are some, they set the line's offset. */
static void level_by_small_messages(struct samples all, struct line *line)
{
    const int64_t much_smaller = 64;
    for (size_t i = 0; i < all.count; i++)
        all.scratch[i] = max64(all.items[i].bytes, 0);
    int64_t limit = select_median(all.scratch, all.count) / much_smaller;
    end_sample_vec small = {0};
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].bytes != UNKNOWN && all.items[i].bytes < limit)
            VEC_PUSH(small, all.items[i]);
    if (small.count >= MIN_SAMPLES_FOR_SCATTER) {
        /* They may all lie at one end of the run, so extrapolate even with an uncertain slope. */
        double slope = all.count >= MIN_SAMPLES_FOR_DRIFT ? robust_slope(all) : 0;
        struct line tight =
            line_with_slope((struct samples){small.items, small.count, all.scratch, all.is_steady},
                            fmax(-2 * ASSUMED_DRIFT, fmin(slope, 2 * ASSUMED_DRIFT)));
        if (tight.sigma * 2 < line->sigma)
            line->offset = line->slope != 0
                               ? line->offset + tight.offset - line_at(line, tight.pivot)
                               : line_at(&tight, line->pivot);
    }
    VEC_FREE(small);
}

static struct line fit_usable_ends(struct samples samples)
{
    end_sample_vec usable = {0};
    for (size_t i = 0; i < samples.count; i++)
        if (!samples.items[i].only_bounds)
            VEC_PUSH(usable, samples.items[i]);
    struct line line = fit_line(usable.count ? (struct samples){usable.items, usable.count,
                                                                samples.scratch, samples.is_steady}
                                             : samples);
    VEC_FREE(usable);
    return line;
}

/* How far the line can move down and up before a rank leaves a call that the other has not entered.
 */
struct leeway {
    int64_t below, above;
};

static struct leeway leeway_of(struct samples samples, const struct line *line)
{
    struct leeway leeway = {INT64_MAX, INT64_MAX};
    for (size_t i = 0; i < samples.count; i++) {
        const struct end_sample *sample = &samples.items[i];
        leeway.below = min64(leeway.below, line_at(line, sample->time) - sample->low);
        leeway.above = min64(leeway.above, sample->high - line_at(line, sample->time));
    }
    return leeway;
}

static bool allows_a_line(struct samples samples, bool is_steady)
{
    samples.is_steady = is_steady;
    struct line line = fit_usable_ends(samples);
    struct leeway leeway = leeway_of(samples, &line);
    return leeway.below >= -leeway.above;
}

static struct clock_fit fit_bounds(struct samples samples, struct interval window)
{
    struct line line = fit_usable_ends(samples);
    struct leeway leeway = leeway_of(samples, &line);
    int64_t below = leeway.below, above = leeway.above;
    int64_t into_bounds = below < 0 ? -below : above < 0 ? above : 0;
    line.offset += into_bounds;
    struct clock_fit fit = {.uncertainty =
                                max64(abs64(below + into_bounds), abs64(above - into_bounds)) +
                                drift_allowance(line.pivot, window)};
    if (line.slope != 0)
        add_line(&fit.map, samples, &line);
    else
        add_knot(&fit.map, line.pivot, line.offset);
    return fit;
}

static struct clock_fit fit_scatter(struct samples samples, struct interval window)
{
    struct clock_fit fit = {0};
    struct line line = fit_line(samples);
    if (find_cut(samples, &line)) {
        fit_segments(samples, &fit, 0);
    } else {
        level_by_small_messages(samples, &line);
        fit.precision = median_error(line.sigma, samples.count);
        fit.uncertainty = line.sigma;
        if (line.slope != 0) {
            add_line(&fit.map, samples, &line);
        } else {
            add_knot(&fit.map, line.pivot, line.offset);
            /* Drift that the samples do not show is no larger than their noise. */
            int64_t outside = max64(samples.items[0].time - window.start,
                                    window.end - samples.items[samples.count - 1].time);
            fit.uncertainty += min64(drift_allowance(line.pivot, window),
                                     2 * line.sigma + (int64_t)(ASSUMED_DRIFT * (double)outside));
        }
    }
    fit.uncertainty += fit.precision + MAX_BIAS;
    fit.precision += end_bias(samples);
    return fit;
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(((const struct end_sample *)a)->time, ((const struct end_sample *)b)->time);
}

static void drop_loose_ends(end_sample_vec *samples)
{
    size_t tight = 0;
    for (size_t i = 0; i < samples->count; i++)
        tight += !samples->items[i].is_loose;
    if (tight >= MIN_SAMPLES_FOR_SCATTER && tight * MAX_LOOSE_RATIO >= samples->count)
        VEC_KEEP(sample, *samples, !sample->is_loose);
}

struct clock_fit clock_fit_ends(end_sample_vec *samples, bool ends_together, struct interval window)
{
    if (ends_together)
        drop_loose_ends(samples);
    VEC_SORT(*samples, by_time);
    struct samples all = {samples->items, samples->count,
                          .scratch = xcalloc(samples->count, sizeof(int64_t))};
    bool has_scatter = ends_together && all.count >= MIN_SAMPLES_FOR_SCATTER;
    /* A host's load, or a queue of buffered messages, moves the ends as a bad clock would. So but
     * for the ends of kernels, only entries and exits can prove a clock bad. */
    all.is_steady = has_scatter ? all.items->is_on_host && allows_a_line(all, true)
                                : allows_a_line(all, true) || !allows_a_line(all, false);
    struct clock_fit fit = has_scatter ? fit_scatter(all, window) : fit_bounds(all, window);
    free(all.scratch);
    return fit;
}

/* A probe that met a busy host or network is dropped in favour of its neighbours in time. */
static bool is_precise(const struct probe *probes, size_t count, size_t index)
{
    const size_t reach = 3;
    for (size_t i = index > reach ? index - reach : 0; i < count && i <= index + reach; i++)
        if (probes[i].error && probes[index].error > 2 * probes[i].error + 10 * MICROSECOND)
            return false;
    return true;
}

struct clock_fit clock_fit_probes(const struct probe *probes, size_t count, struct interval window)
{
    const struct probe *best = probes;
    for (size_t i = 0; i < count; i++)
        best = probes[i].error < best->error ? &probes[i] : best;

    struct clock_fit fit = {0};
    int64_t largest_error = 0, furthest_from_best = 0;
    struct interval covered = {best->time, best->time};
    bool moves = false;
    for (size_t i = 0; i < count; i++) {
        if (!is_precise(probes, count, i))
            continue;
        int64_t distance = abs64(probes[i].offset - best->offset);
        add_knot(&fit.map, probes[i].time, probes[i].offset);
        covered = (struct interval){min64(covered.start, probes[i].time),
                                    max64(covered.end, probes[i].time)};
        largest_error = max64(largest_error, probes[i].error);
        furthest_from_best = max64(furthest_from_best, distance + probes[i].error);
        moves |= distance > probes[i].error + best->error;
    }
    int64_t middle = window.start + (window.end - window.start) / 2;
    int64_t nearest = max64(covered.start, min64(middle, covered.end));
    fit.uncertainty = moves ? largest_error : furthest_from_best;
    if (largest_error)
        fit.uncertainty += drift_allowance(nearest, window);
    if (!moves) {
        fit.map.count = 0;
        add_knot(&fit.map, best->time, best->offset);
    }
    return fit;
}
