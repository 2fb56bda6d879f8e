#include "analysis/findings/gain.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

#define OUTSIDE_EACH_BOUND 0.05

const char *gain_basis_name(enum gain_basis basis)
{
    static const char *const names[] = {GAIN_BASES(AS_NAME)};
    return names[basis];
}

double *savings_make(const struct measures *measures)
{
    return xcalloc(measures->ranks * measures->steps, sizeof(double));
}

static double margin_of(const double *values, size_t count)
{
    struct noise noise = {0};
    noise_add(&noise, values, count);
    return stats_student_quantile(OUTSIDE_EACH_BOUND, noise_freedom(&noise)) *
           sqrt(noise_of_mean(&noise, count, 0).independent);
}

/* Either the gain or the step that remains varies for reasons that are known, such as a pause. The
 * steadier of the two shows the noise. */
static double margin_of_noise(const struct measures *measures, const double *by_step)
{
    const struct step_table *table = measures->set->table;
    if (measures->steps < MIN_REPEATS)
        return MIN_GAIN * measures->step_length;
    double *fixed = xcalloc(measures->steps, sizeof *fixed);
    for (size_t step = 0; step < measures->steps; step++)
        fixed[step] = (double)table->steps.items[table->judged.items[step]].length - by_step[step];
    double margin = fmin(margin_of(fixed, measures->steps), margin_of(by_step, measures->steps));
    free(fixed);
    return margin;
}

struct gain gain_of_steps(const struct measures *measures, enum gain_basis basis, double *by_step)
{
    double steps = (double)measures->steps, time = (double)measures->set->time;
    double value = stats_clamp(stats_sum(by_step, measures->steps), 0, time - 1);
    double model = hypot(MODEL_ERROR_OF_STEP * time, MODEL_ERROR_OF_GAIN * value);
    /* The waits know nothing of what limits the job next. */
    double below = basis == GAIN_BY_WAITS ? fmax(model, value / 2) : model;
    double noise = margin_of_noise(measures, by_step) * steps;
    return (struct gain){to_time(value), to_time(fmax(value - hypot(noise, below), 0)),
                         to_time(fmin(value + hypot(noise, model), time - 1)), basis, by_step};
}

struct gain gain_by_waits(const struct measures *measures, double *savings)
{
    double *by_step = xcalloc(measures->steps, sizeof *by_step);
    for (size_t step = 0; step < measures->steps; step++) {
        double least_wait = NAN, least_slack = NAN, most_saved = 0;
        for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++) {
            double wait = measure_at(measures, MEASURE_WAIT, rank_index, step);
            double saved = savings[rank_index * measures->steps + step];
            /* The wait for a pause at the end of a step falls in the next. */
            double next = step + 1 < measures->steps && saved <= 0
                              ? measure_at(measures, MEASURE_WAIT, rank_index, step + 1)
                              : NAN;
            least_wait = fmin(least_wait, wait);
            least_slack = isnan(wait) ? least_slack : fmin(least_slack, fmax(wait, next) + saved);
            most_saved = fmax(most_saved, saved);
        }
        by_step[step] = isnan(least_slack) ? 0 : fmin(least_slack - least_wait, most_saved);
    }
    free(savings);
    return gain_of_steps(measures, GAIN_BY_WAITS, by_step);
}

bool gain_disagrees(const struct measures *measures, const struct gain *by_waits,
                    const struct prediction *prediction)
{
    double expected = fmin((double)by_waits->value, prediction->host_limit);
    /* In a pipeline much of a wait remains, as its bubble. */
    double least = expected / (measures->set->peers.is_pipeline ? 8 : 2);
    return prediction->gain < least &&
           expected - prediction->gain > MAX_REPLAY_ERROR * (double)measures->set->time;
}

bool gain_reaches(const struct measures *measures, const struct gain *gain, double share)
{
    return (double)gain->value >= share * (double)measures->set->time;
}
