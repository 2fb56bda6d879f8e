/* Searches from a hint, selection and sorting, each against the plain way. */
#include "base/search.h"
#include "base/select.h"
#include "base/stats.h"
#include "tests/unit/unit.h"

#define MOST 700

static int64_t draw(unsigned *seed, int64_t spread)
{
    return (int64_t)rand_r(seed) % spread - spread / 2;
}

TEST(a_search_finds_the_same_from_any_hint)
{
    int_vec values = {0};
    for (int count = 0; count < 40; VEC_PUSH(values, count++)) {
        for (int limit = 0; limit <= count; limit++) {
            for (size_t start = 0; start < 45; start++) {
                size_t hint = start < 44 ? start : SIZE_MAX;
                assert_int_equal(VEC_PARTITION_NEAR(value, values, &hint, *value < limit), limit);
            }
        }
    }
    VEC_FREE(values);
}

TEST(a_search_beside_its_hint_takes_two_looks)
{
    int_vec values = {0};
    while (values.count < MOST)
        VEC_PUSH(values, (int)values.count);
    size_t hint = 0, looks = 0;
    for (int limit = 0; limit < MOST; limit++)
        assert_int_equal(VEC_PARTITION_NEAR(value, values, &hint, (looks++, *value < limit)),
                         limit);
    assert_in_range(looks, MOST, 2 * MOST);
    VEC_FREE(values);
}

TEST(uncovered_time_is_the_same_from_a_hint)
{
    unsigned seed = 1;
    interval_set set = {0};
    for (int64_t time = -500; time < 500; time += 20)
        intervals_add(&set, time, time + 8 + draw(&seed, 14));
    size_t hint = 0;
    for (int i = 0; i < 1000; i++) {
        struct interval span = {draw(&seed, 1200), draw(&seed, 1200)};
        assert_int_equal(intervals_uncovered_near(&set, span, &hint),
                         intervals_uncovered(&set, span));
    }
    VEC_FREE(set);
}

TEST(selection_and_sorting_agree_with_qsort)
{
    unsigned seed = 1;
    for (size_t count = 1; count < MOST; count += 1 + count / 8) {
        /* All equal, many equal, and all different; with bytes in which none differs. */
        for (int64_t spread = 1; spread < INT32_MAX; spread *= 30) {
            int64_t values[MOST], sorted[MOST], copy[MOST];
            double reals[MOST];
            for (size_t i = 0; i < count; i++) {
                sorted[i] = copy[i] = values[i] = draw(&seed, spread) * 65536;
                reals[i] = (double)values[i] / 3;
            }
            qsort(sorted, count, sizeof *sorted, compare_int64);
            size_t place = rand_r(&seed) % count;
            assert_int_equal(select64(values, count, place), sorted[place]);
            assert_int_equal(select_median(values, count), median64(copy, count));
            assert_memory_equal(copy, sorted, count * sizeof *sorted);
            stats_sort(reals, count);
            for (size_t i = 0; i < count; i++)
                assert_close(reals[i], (double)sorted[i] / 3, 0);
        }
    }
}

TEST(selection_ends_even_among_nans)
{
    double values[] = {NAN, NAN, NAN, NAN, NAN};
    assert_true(isnan(select_double(values, COUNT_OF(values), 2)));
}

RUN_TESTS(cmocka_unit_test(a_search_finds_the_same_from_any_hint),
          cmocka_unit_test(a_search_beside_its_hint_takes_two_looks),
          cmocka_unit_test(uncovered_time_is_the_same_from_a_hint),
          cmocka_unit_test(selection_and_sorting_agree_with_qsort),
          cmocka_unit_test(selection_ends_even_among_nans))
