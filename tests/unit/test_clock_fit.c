#include <math.h>

#include "merger/clock_fit.h"
#include "tests/unit/unit.h"

#define EPOCH (INT64_C(1700000000) * SECOND)

typedef int64_t true_offset(int64_t since_start);

/* One collective a second, with ends up to 20 us apart and every 16th far off. */
static struct clock_fit fit_of(true_offset *truth, int64_t count, bool ends_together)
{
    end_sample_vec samples = {0};
    unsigned seed = 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = truth(i * SECOND), noise = rand_r(&seed) % 40001 - 20000;
        noise += i % 16 == 5 ? 400 * MICROSECOND : 0;
        VEC_PUSH(samples,
                 (struct end_sample){EPOCH + i * SECOND, offset + noise, offset - MILLISECOND,
                                     offset + 30 * MILLISECOND, .bytes = 1 << 20});
    }
    struct clock_fit fit =
        clock_fit_ends(&samples, ends_together, (struct interval){EPOCH, EPOCH + count * SECOND});
    VEC_FREE(samples);
    return fit;
}

static void assert_follows(true_offset *truth, int64_t count, int64_t tolerance)
{
    struct clock_fit fit = fit_of(truth, count, true);
    assert_true(fit.uncertainty < 150 * MICROSECOND);
    for (int64_t since = 0; since < count * SECOND; since += SECOND) {
        int64_t common = clock_to_common(&fit.map, EPOCH + since);
        assert_near(EPOCH + since - common, truth(since), min64(tolerance, fit.uncertainty));
        assert_near(clock_to_local(&fit.map, common), EPOCH + since, 2);
    }
    VEC_FREE(fit.map);
}

static int64_t steady(int64_t since)
{
    (void)since;
    return 12 * SECOND;
}

static int64_t drifting(int64_t since)
{
    return -3 * MILLISECOND + since / 25000;
}

static int64_t stepped(int64_t since)
{
    return drifting(since) + (since > 333 * SECOND ? 50 * MILLISECOND : 0);
}

static int64_t wandering(int64_t since)
{
    return (int64_t)(2e6 * sin((double)since / (600.0 * SECOND)));
}

TEST(noise_is_not_taken_for_drift)
{
    struct clock_fit fit = fit_of(steady, 200, true);
    assert_int_equal(fit.map.count, 1);
    VEC_FREE(fit.map);
    assert_follows(steady, 200, 5 * MICROSECOND);
}

TEST(drift_is_measured)
{
    struct clock_fit fit = fit_of(drifting, 200, true);
    assert_near(1e9 * clock_drift(&fit.map), 40000, 100);
    VEC_FREE(fit.map);
    assert_follows(drifting, 200, 10 * MICROSECOND);
}

TEST(a_stepped_clock_is_fitted_in_pieces)
{
    assert_follows(stepped, 1000, 20 * MICROSECOND);
}

TEST(a_wandering_clock_is_fitted_in_pieces)
{
    assert_follows(wandering, 5000, 150 * MICROSECOND);
}

TEST(ends_that_need_not_coincide_give_only_the_wide_bound)
{
    struct clock_fit fit = fit_of(steady, 200, false);
    assert_true(fit.uncertainty >= 29 * MILLISECOND);
    VEC_FREE(fit.map);
}

/* Over 4 s the ends move apart by 8 ms, steadily or at once. If the clock is to blame, the
 * entry moves too. */
static double drift_of_moving_ends(bool ends_together, bool at_once, bool is_the_clock)
{
    const int64_t waited = MILLISECOND;
    end_sample_vec samples = {0};
    for (int64_t i = 0; i < 40; i++) {
        int64_t moved = (at_once ? i / 20 * 39 : i) * 200 * MICROSECOND;
        VEC_PUSH(samples, (struct end_sample){EPOCH + i * 100 * MILLISECOND, moved,
                                              is_the_clock * moved - waited, moved + waited,
                                              .bytes = 1024, .is_on_host = true});
    }
    struct clock_fit fit =
        clock_fit_ends(&samples, ends_together, (struct interval){EPOCH, EPOCH + 4 * SECOND});
    int64_t middle = EPOCH + 2 * SECOND;
    if (!is_the_clock)
        assert_near(clock_to_common(&fit.map, middle), middle, fit.uncertainty);
    double drift = clock_drift(&fit.map);
    VEC_FREE(samples);
    VEC_FREE(fit.map);
    return 1e6 * drift;
}

TEST(ends_that_a_host_notices_ever_later_are_no_drift)
{
    assert_near(drift_of_moving_ends(true, false, false), 0, 0);
    assert_near(drift_of_moving_ends(true, true, false), 0, 0);
    assert_near(drift_of_moving_ends(false, false, false), 0, 0);
}

TEST(entries_and_exits_prove_a_bad_clock)
{
    assert_near(drift_of_moving_ends(true, false, true), 2000, 10);
    assert_near(drift_of_moving_ends(true, true, true), 2000, 10);
    assert_near(drift_of_moving_ends(false, false, true), 2000, 10);
}

TEST(a_slow_probe_yields_to_its_neighbours)
{
    const struct probe probes[] = {{EPOCH, 5000000, 20000, 1},
                                   {EPOCH + 10 * SECOND, 9000000, 4000000, 1},
                                   {EPOCH + 20 * SECOND, 6000000, 25000, 1}};
    struct clock_fit fit =
        clock_fit_probes(probes, 3, (struct interval){EPOCH, EPOCH + 20 * SECOND});
    assert_int_equal(clock_to_common(&fit.map, EPOCH + 10 * SECOND), EPOCH + 10 * SECOND - 5500000);
    assert_int_equal(fit.uncertainty, 25000);
    VEC_FREE(fit.map);
}

TEST(one_early_probe_admits_the_drift_since)
{
    const struct probe probe = {EPOCH, 5000000, 20000, 1};
    struct clock_fit fit =
        clock_fit_probes(&probe, 1, (struct interval){EPOCH, EPOCH + 200 * SECOND});
    assert_true(fit.uncertainty >= 5 * MILLISECOND);
    VEC_FREE(fit.map);
}

RUN_TESTS(cmocka_unit_test(noise_is_not_taken_for_drift), cmocka_unit_test(drift_is_measured),
          cmocka_unit_test(a_stepped_clock_is_fitted_in_pieces),
          cmocka_unit_test(a_wandering_clock_is_fitted_in_pieces),
          cmocka_unit_test(ends_that_need_not_coincide_give_only_the_wide_bound),
          cmocka_unit_test(ends_that_a_host_notices_ever_later_are_no_drift),
          cmocka_unit_test(entries_and_exits_prove_a_bad_clock),
          cmocka_unit_test(a_slow_probe_yields_to_its_neighbours),
          cmocka_unit_test(one_early_probe_admits_the_drift_since))
