#include "analysis/gpu_health.h"

#include <math.h>

#include "trace/format/rank_format_gpu.h"

#define AS_REASON(bit, name) {bit, name},
static const struct {
    int64_t bit;
    const char *name;
} reasons[] = {THROTTLE_REASONS(AS_REASON)};
_Static_assert(COUNT_OF(reasons) == THROTTLE_REASON_COUNT, "one share for each reason");

/* Readings are a second apart, so this much around a short time still has one. */
#define MARGIN (SECOND / 2)
#define PER_MILLION 1e6

const char *throttle_reason_name(int reason)
{
    return reasons[reason].name;
}

/* Frees the values. */
static int64_t median_of_known(int64_vec *values)
{
    VEC_KEEP(value, *values, *value != UNKNOWN);
    int64_t median = values->count ? median64(values->items, values->count) : UNKNOWN;
    VEC_FREE(*values);
    return median;
}

/* An idle GPU clocks down, so set-up and tear-down would mislead. */
static struct interval time_of_interest(const struct rank_summary *summary,
                                        const struct step_range *steps)
{
    struct interval time = {INT64_MAX, INT64_MIN};
    VEC_EACH (call, summary->calls)
        if (call->end != UNKNOWN && step_range_has(steps, call->step))
            time = (struct interval){min64(time.start, call->start - MARGIN),
                                     max64(time.end, call->end + MARGIN)};
    return time.start <= time.end || steps->given ? time : (struct interval){INT64_MIN, INT64_MAX};
}

struct gpu_health gpu_health_of(const struct rank_summary *summary, const struct step_range *steps,
                                const struct alignment *alignment)
{
    struct gpu_health health = {0};
    struct interval time =
        summary->gpu.samples.count ? time_of_interest(summary, steps) : (struct interval){0};
    int64_vec clocks = {0}, temperatures = {0};
    double with_reasons = 0;
    VEC_EACH (sample, summary->gpu.samples) {
        if (sample->time < time.start || sample->time > time.end ||
            !alignment_owns(alignment, sample->time))
            continue;
        health.samples++;
        VEC_PUSH(clocks, min64(sample->sm_mhz, INT32_MAX));
        VEC_PUSH(temperatures, min64(sample->celsius, INT32_MAX));
        with_reasons += sample->throttle != UNKNOWN;
        for (int i = 0; sample->throttle != UNKNOWN && i < THROTTLE_REASON_COUNT; i++)
            health.throttled[i] += (sample->throttle & reasons[i].bit) != 0;
    }
    health.sm_mhz = median_of_known(&clocks);
    health.celsius = median_of_known(&temperatures);
    health.knows_throttling = with_reasons > 0;
    for (int i = 0; health.knows_throttling && i < THROTTLE_REASON_COUNT; i++)
        health.throttled[i] /= with_reasons;
    return health;
}

static int64_t mix(int64_t mean, int64_t more, double share)
{
    return mean == UNKNOWN || more == UNKNOWN ? max64(mean, more)
                                              : mean + llround(share * (double)(more - mean));
}

void gpu_health_add(struct gpu_health *sum, const struct gpu_health *more)
{
    if (sum->samples == 0 || more->samples == 0) {
        *sum = sum->samples ? *sum : *more;
        return;
    }
    sum->samples += more->samples;
    double share = (double)more->samples / (double)sum->samples;
    sum->sm_mhz = mix(sum->sm_mhz, more->sm_mhz, share);
    sum->celsius = mix(sum->celsius, more->celsius, share);
    sum->knows_throttling |= more->knows_throttling;
    for (int i = 0; i < THROTTLE_REASON_COUNT; i++)
        sum->throttled[i] += share * (more->throttled[i] - sum->throttled[i]);
}

struct gpu_health gpu_health_median(const struct gpu_health *all, size_t count)
{
    struct gpu_health median = {0};
    int64_vec clocks = {0}, temperatures = {0}, shares[THROTTLE_REASON_COUNT] = {0};
    for (const struct gpu_health *health = all; health < all + count; health++) {
        if (health->samples == 0)
            continue;
        median.samples += health->samples;
        median.knows_throttling |= health->knows_throttling;
        VEC_PUSH(clocks, health->sm_mhz);
        VEC_PUSH(temperatures, health->celsius);
        for (int i = 0; i < THROTTLE_REASON_COUNT; i++)
            VEC_PUSH(shares[i], (int64_t)(health->throttled[i] * PER_MILLION));
    }
    median.sm_mhz = median_of_known(&clocks);
    median.celsius = median_of_known(&temperatures);
    for (int i = 0; i < THROTTLE_REASON_COUNT; i++)
        median.throttled[i] = (double)max64(median_of_known(&shares[i]), 0) / PER_MILLION;
    return median;
}

bool gpu_health_is_throttled(const struct gpu_health *own, const struct gpu_health *usual)
{
    bool is_slower =
        own->sm_mhz == UNKNOWN || usual->sm_mhz == UNKNOWN || own->sm_mhz < usual->sm_mhz;
    for (int reason = 0; is_slower && own->samples && reason < THROTTLE_REASON_COUNT; reason++)
        if (own->throttled[reason] > 2 * usual->throttled[reason])
            return true;
    return false;
}
