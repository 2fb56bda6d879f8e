/* The statistics, against sorting, SciPy and simulated noise. */
#include "base/stats.h"
#include "tests/unit/diagnosis/random.h"
#include "tests/unit/unit.h"

#define VALUES(...) (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__}))

TEST(select_agrees_with_sorting)
{
    struct random random = {1};
    double sorted[40], values[40];
    for (size_t count = 1; count <= COUNT_OF(values); count++) {
        for (size_t i = 0; i < count; i++)
            sorted[i] = count % 2 ? random_normal(&random) : (double)random_below(&random, 3);
        memcpy(values, sorted, count * sizeof *values);
        qsort(sorted, count, sizeof *sorted, compare_double);
        for (size_t place = 0; place < count; place++)
            assert_close(stats_select(values, count, place), sorted[place], 0);
        qsort(values, count, sizeof *values, compare_double);
        assert_memory_equal(values, sorted, count * sizeof *values);
    }
}

TEST(select_bears_long_series_that_are_flat_periodic_or_in_order)
{
    const size_t count = 100000, periods[] = {1, 2, 1000, count};
    double *values = xcalloc(count, sizeof *values);
    for (size_t p = 0; p < COUNT_OF(periods); p++) {
        for (size_t i = 0; i < count; i++)
            values[i] = (double)(i % periods[p]);
        assert_close(stats_median(values, count), ((double)periods[p] - 1) / 2, 0);
    }
    free(values);
}

TEST(means_and_medians)
{
    assert_close(stats_mean(VALUES(1, 2, 9)), 4, 0);
    assert_close(stats_median(VALUES(7)), 7, 0);
    assert_close(stats_median(VALUES(9, -1, 2)), 2, 0);
    assert_close(stats_median(VALUES(9, 4, 1, 2)), 3, 0);
    assert_close(stats_lower_median(VALUES(9, 4, 1, 2)), 2, 0);
    assert_close(stats_lower_median(VALUES(130, 100)), 100, 0);
    assert_close(stats_lower_median(VALUES(INFINITY, 3, -INFINITY)), 3, 0);
}

TEST(nothing_gives_zero)
{
    assert_close(stats_mean(NULL, 0), 0, 0);
    assert_close(stats_median(NULL, 0), 0, 0);
    assert_close(stats_lower_median(NULL, 0), 0, 0);
    assert_close(stats_robust_sigma(NULL, 0), 0, 0);
}

TEST(robust_sigma_is_that_of_the_noise_whatever_the_outliers)
{
    /* The deviations from 3 are 2, 1, 0, 1 and 997. */
    assert_close(stats_robust_sigma(VALUES(1, 2, 3, 4, 1000)), 1.4826, 1e-4);
    assert_close(stats_robust_sigma(VALUES(5, 5, 5, 80)), 0, 0);
    static double values[10000];
    random_series(&(struct random){2}, values, COUNT_OF(values), 3, 0);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] += i % 100 ? 50 : 1e6;
    assert_close(stats_robust_sigma(values, COUNT_OF(values)), 3, 0.15);
}

TEST(the_student_tail_is_scipys)
{
    static const struct {
        double t, freedom, tail;
    } cases[] = {{0, 4, 0.5},
                 {1, 1, 0.25},
                 {2, 2, 0.09175170954},
                 {2.5, 5, 0.02724504967},
                 {-1.5, 10, 0.9177463368},
                 {3, 7.5, 0.009195469304},
                 {8, 30, 3.132911238e-09},
                 {40, 3, 1.719034039e-05},
                 {0.1, 1000, 0.4601821845},
                 {1.7, 1000, 0.04472094348},
                 {4, 1000, 3.400495960e-05},
                 {INFINITY, 5, 0},
                 {-INFINITY, 5, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_close(stats_student_tail(cases[i].t, cases[i].freedom), cases[i].tail,
                     1e-6 * cases[i].tail);
    /* The normal distribution's. */
    assert_close(stats_student_tail(3, INFINITY), 0.00135, 0.00005);
}

TEST(the_student_quantile_is_scipys)
{
    static const struct {
        double tail, freedom, t;
    } cases[] = {{0.05, 1, 6.313752},
                 {0.05, 9, 1.833113},
                 {0.025, 30, 2.042272},
                 {1e-6, 2, 707.1057},
                 {0.4, 100, 0.2540222}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_close(stats_student_quantile(cases[i].tail, cases[i].freedom), cases[i].t,
                     1e-3 * cases[i].t);
}

TEST(the_binomial_tail_is_scipys)
{
    static const struct {
        size_t hits, trials;
        double p, log_tail;
    } cases[] = {{0, 0, 0.5, 0},
                 {0, 10, 0.5, 0},
                 {3, 10, 0.5, -0.05623972},
                 {8, 10, 0.5, -2.906120},
                 {10, 10, 0.5, -6.931472},
                 {5, 20, 1.0 / 64, -11.34163},
                 {60, 100, 0.25, -29.65081},
                 {20, 100000, 1e-4, -5.668610},
                 {5000, 10000, 0.5, -0.6852002},
                 {5100, 10000, 0.5, -3.759613},
                 {50000, 100000, 0.5, -0.6906272},
                 {1000, 1000, 0.01, -4605.170186}}; /* far too small for a double */
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_close(stats_log_binomial_tail(cases[i].hits, cases[i].trials, cases[i].p),
                     cases[i].log_tail, 1e-4);
    assert_close(stats_log_choose(5, 2), log(10), 1e-9);
    assert_close(stats_log_choose(10000, 5000), 6926.640819, 1e-5);
}

TEST(noise_is_pooled_about_each_series_own_mean)
{
    struct noise noise = {0};
    noise_add(&noise, VALUES(1, 3, 1, 3));
    noise_add(&noise, NULL, 0);
    noise_add(&noise, VALUES(102, 98, 102, 98));
    assert_close(noise_freedom(&noise), 6, 0);
    struct mean_variance variance = noise_of_mean(&noise, 5, 0);
    assert_close(variance.independent, (4 + 16) / 6.0 / 5, 1e-12);
    assert_close(variance.persistent, 0, 1e-12);
}

TEST(noise_needs_two_values_that_differ)
{
    struct noise noises[3] = {0};
    noise_add(&noises[1], VALUES(7));
    noise_add(&noises[2], VALUES(7, 7, 7));
    for (size_t i = 0; i < COUNT_OF(noises); i++) {
        struct mean_variance variance = noise_of_mean(&noises[i], 3, 0);
        assert_close(variance.independent + variance.persistent, 0, 0);
    }
}

TEST(the_noise_of_a_mean_is_how_far_the_means_of_wandering_series_lie_apart)
{
    const double correlations[] = {0, 0.5, 0.8};
    const size_t lengths[] = {10, 20, 60}, series = 1000;
    struct random random = {3};
    double values[60];
    for (size_t i = 0; i < COUNT_OF(correlations) * COUNT_OF(lengths); i++) {
        size_t length = lengths[i % COUNT_OF(lengths)];
        struct noise noise = {0};
        double squares = 0;
        for (size_t each = 0; each < series; each++) {
            random_series(&random, values, length, 2, correlations[i / COUNT_OF(lengths)]);
            noise_add(&noise, values, length);
            squares += pow(stats_mean(values, length), 2);
        }
        struct mean_variance variance = noise_of_mean(&noise, length, 0);
        assert_close(
            sqrt((variance.independent + variance.persistent) / (squares / (double)series)), 1,
            0.2);
    }
}

RUN_TESTS(cmocka_unit_test(select_agrees_with_sorting),
          cmocka_unit_test(select_bears_long_series_that_are_flat_periodic_or_in_order),
          cmocka_unit_test(means_and_medians), cmocka_unit_test(nothing_gives_zero),
          cmocka_unit_test(robust_sigma_is_that_of_the_noise_whatever_the_outliers),
          cmocka_unit_test(the_student_tail_is_scipys),
          cmocka_unit_test(the_student_quantile_is_scipys),
          cmocka_unit_test(the_binomial_tail_is_scipys),
          cmocka_unit_test(noise_is_pooled_about_each_series_own_mean),
          cmocka_unit_test(noise_needs_two_values_that_differ),
          cmocka_unit_test(the_noise_of_a_mean_is_how_far_the_means_of_wandering_series_lie_apart))
