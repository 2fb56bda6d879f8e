#include "analysis/excess/sizes.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

#define MAX_SAMPLES 400
#define MAX_LOG_RATIO 8.0 /* beyond which a size is damage */
/* Kernels are steady if they vary this many times less than all together do. */
#define STEADIER 3

struct name_sum {
    double time, squares, count, log_size, sized;
};

/* The totals of one rank that lie in a judged step. */
struct totals {
    const struct name_total *first, *end;
};

static struct totals totals_in(const struct measures *measures, int rank_index, size_t step)
{
    const struct step_set *set = measures->set;
    const struct activity *activity = &set->alignment->job->ranks.items[rank_index].activity;
    struct interval host =
        step_table_span(set->table, rank_index, set->table->judged.items[step])->host;
    size_t first = VEC_PARTITION(total, activity->totals, total->time < host.start);
    size_t end = VEC_PARTITION(total, activity->totals, total->time < host.end);
    return first < end
               ? (struct totals){activity->totals.items + first, activity->totals.items + end}
               : (struct totals){0};
}

/* What one kind of event shows, on all ranks. */
struct prediction {
    enum total_kind kind;
    double *cells; /* by rank index and step: the time that its sizes would usually take */
    bool has_sizes;
    double time, steady_time;
};

static double relative_spread(const struct name_sum *sum, double steps)
{
    return sum->time > 0 ? sqrt(fmax(sum->squares * steps / (sum->time * sum->time) - 1, 0)) : 0;
}

static void note_steady_time(struct prediction *prediction, const struct name_sum *sums,
                             size_t names, double steps, const struct name_sum *all)
{
    for (const struct name_sum *sum = sums; sum < sums + names; sum++) {
        prediction->time += sum->time;
        if (STEADIER * relative_spread(sum, steps) < relative_spread(all, steps))
            prediction->steady_time += sum->time;
    }
}

static void predict_rank(struct prediction *prediction, const struct measures *measures,
                         int rank_index)
{
    const struct activity *activity =
        &measures->set->alignment->job->ranks.items[rank_index].activity;
    struct name_sum *sums = xcalloc(names_count(&activity->names), sizeof *sums), all = {0};
    for (size_t step = 0; step < measures->steps; step++) {
        double in_step = 0;
        struct totals totals = totals_in(measures, rank_index, step);
        for (const struct name_total *total = totals.first; total != totals.end; total++) {
            struct name_sum *sum = &sums[total->name];
            double time = (double)total->duration;
            if (activity_kind(activity, total->name) == prediction->kind)
                *sum = (struct name_sum){sum->time + time, sum->squares + time * time,
                                         sum->count + total->count, sum->log_size + total->log_size,
                                         sum->sized + total->sized};
            prediction->has_sizes |= sum->sized > 0;
            in_step += activity_kind(activity, total->name) == prediction->kind ? time : 0;
        }
        all.time += in_step;
        all.squares += in_step * in_step;
    }
    for (size_t step = 0; step < measures->steps; step++) {
        struct totals totals = totals_in(measures, rank_index, step);
        for (const struct name_total *total = totals.first; total != totals.end; total++) {
            const struct name_sum *sum = &sums[total->name];
            double larger = total->sized && sum->sized > 0
                                ? total->log_size / total->sized - sum->log_size / sum->sized
                                : 0;
            prediction->cells[rank_index * measures->steps + step] +=
                total->count * sum->time / fmax(sum->count, 1) *
                exp(stats_clamp(larger, -MAX_LOG_RATIO, MAX_LOG_RATIO));
        }
    }
    note_steady_time(prediction, sums, names_count(&activity->names), (double)measures->steps,
                     &all);
    free(sums);
}

static void centre(double *values, size_t count)
{
    double sum = 0, known = 0;
    for (size_t i = 0; i < count; i++) {
        sum += isnan(values[i]) ? 0 : values[i];
        known += !isnan(values[i]);
    }
    for (size_t i = 0; known > 0 && i < count; i++)
        values[i] -= sum / known;
}

/* Turns times into logarithms, less the mean of their stage and step, and then of their rank. Over
 * one or two steps a rank has no usual time, so its mean stays. */
static void keep_what_is_new(double *cells, const struct measures *measures, const bool *left_out)
{
    size_t steps = measures->steps;
    double *column = xcalloc(measures->ranks, sizeof *column);
    for (size_t i = 0; i < measures->ranks * steps; i++)
        cells[i] = cells[i] > 0 && !left_out[i / steps] ? log(cells[i]) : NAN;
    VEC_EACH (stage, measures->set->peers.groups[PEERS_IN_STAGE].members) {
        for (size_t step = 0; step < steps; step++) {
            for (size_t m = 0; m < stage->count; m++)
                column[m] = cells[stage->items[m] * steps + step];
            centre(column, stage->count);
            for (size_t m = 0; m < stage->count; m++)
                cells[stage->items[m] * steps + step] = column[m];
        }
    }
    for (size_t rank_index = 0; steps >= MIN_REPEATS && rank_index < measures->ranks; rank_index++)
        centre(cells + rank_index * steps, steps);
    free(column);
}

struct regression {
    double xx, xy, yy, count;
};

static struct regression regress(const double *x, const double *y, size_t count)
{
    struct regression sums = {0};
    for (size_t i = 0; i < count; i++)
        if (!isnan(x[i] + y[i]))
            sums = (struct regression){sums.xx + x[i] * x[i], sums.xy + x[i] * y[i],
                                       sums.yy + y[i] * y[i], sums.count + 1};
    return sums;
}

/* Takes the prediction if work follows it, and more closely than any earlier one. */
static void try_prediction(struct size_fit *fit, const double *sizes, const double *work,
                           const struct measures *measures)
{
    size_t count = measures->ranks * measures->steps;
    struct regression sums = regress(sizes, work, count);
    /* Centring took a degree of freedom from each step and each rank. */
    double freedom = sums.count - (double)measures->steps -
                     (measures->steps >= MIN_REPEATS ? (double)measures->ranks : 1);
    if (sums.xx <= sums.count * pow(MIN_DEVICE_NOISE, 2) || sums.yy <= 0 || freedom < 1)
        return;
    double correlation = fmin(sums.xy / sqrt(sums.xx * sums.yy), 1 - 1e-9);
    double t = correlation * sqrt(freedom / (1 - correlation * correlation));
    if (correlation <= fmax(fit->correlation, 0) ||
        stats_student_tail(t, freedom) > FALSE_ALARM_RATE)
        return;
    fit->evidence = SIZES_EXPLAIN;
    fit->correlation = correlation;
    fit->samples.count = 0;
    /* A rest that is larger than a device's noise is size that the trace does not show. */
    double rest = fit->spread * sqrt(1 - correlation * correlation);
    double kept = rest > MAX_LASTING_NOISE ? MAX_LASTING_NOISE / rest : 1;
    for (size_t i = 0; i < count; i++) {
        bool is_known = !isnan(work[i] + sizes[i]);
        fit->unexplained[i] = is_known ? exp(kept * (work[i] - sums.xy / sums.xx * sizes[i])) : 1;
        if (is_known && hash_number(HASH_SEED, i) % count < MAX_SAMPLES)
            VEC_PUSH(fit->samples, (struct size_point){exp(sizes[i]), exp(work[i])});
    }
}

struct size_fit size_fit_make(const struct measures *measures, const bool *left_out)
{
    size_t count = measures->ranks * measures->steps;
    struct size_fit fit = {SIZES_UNKNOWN, NAN, .unexplained = xcalloc(count, sizeof(double))};
    double *work = xcalloc(count, sizeof *work);
    for (size_t i = 0; i < count; i++) {
        work[i] =
            measure_at(measures, MEASURE_WORK, (int)(i / measures->steps), i % measures->steps);
        fit.unexplained[i] = 1;
    }
    keep_what_is_new(work, measures, left_out);
    struct regression own = regress(work, work, count);
    fit.spread = sqrt(own.yy / fmax(own.count, 1));
    /* Some kernels have one grid for any size, which then shows in the operators' shapes. */
    const enum total_kind kinds[] = {TOTAL_KERNEL, TOTAL_OPERATOR};
    bool has_sizes = false, few_vary = false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct prediction prediction = {kinds[i], .cells = xcalloc(count, sizeof(double))};
        for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
            if (!left_out[rank_index])
                predict_rank(&prediction, measures, rank_index);
        keep_what_is_new(prediction.cells, measures, left_out);
        try_prediction(&fit, prediction.cells, work, measures);
        has_sizes |= prediction.has_sizes;
        few_vary |= kinds[i] == TOTAL_KERNEL && measures->steps >= MIN_REPEATS &&
                    STEADIER * prediction.steady_time > prediction.time;
        free(prediction.cells);
    }
    if (fit.evidence != SIZES_EXPLAIN)
        fit.evidence = few_vary    ? FEW_KERNELS_VARY
                       : has_sizes ? SIZES_DO_NOT_EXPLAIN
                                   : SIZES_UNKNOWN;
    free(work);
    return fit;
}

void size_fit_free(struct size_fit *fit)
{
    free(fit->unexplained);
    VEC_FREE(fit->samples);
    fit->unexplained = NULL;
}
