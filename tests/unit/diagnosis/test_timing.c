/* When a series is high: change points, and the patterns of late steps. A step takes 100. */
#include "analysis/excess/change_point.h"
#include "analysis/excess/timing.h"
#include "tests/unit/diagnosis/random.h"
#include "tests/unit/unit.h"

#define STEP 100.0
#define MAX_STEPS 100

static double steps[MAX_STEPS];

static void make_steps(struct random *random, size_t count, double sigma, double correlation)
{
    random_series(random, steps, count, sigma, correlation);
    for (size_t i = 0; i < count; i++)
        steps[i] += STEP;
}

static void raise_from(size_t first, size_t count, double rise)
{
    for (size_t i = first; i < count; i++)
        steps[i] += rise;
}

TEST(a_change_has_its_place_and_levels)
{
    for (size_t first = 3; first <= 17; first++) {
        make_steps(&(struct random){0}, 20, 0, 0);
        raise_from(first, 20, 30);
        struct change_point change = change_point_find(steps, 20, STEP);
        assert_int_equal(change.first, first);
        assert_close(change.before, 100, 1e-9);
        assert_close(change.after, 130, 1e-9);
    }
}

TEST(a_change_is_placed_in_noise_and_beside_a_pause)
{
    const int series = 200;
    struct random random = {1};
    double placed = 0;
    for (int i = 0; i < series; i++) {
        size_t first = 10 + random_below(&random, 20);
        make_steps(&random, 40, 3, 0.4);
        raise_from(first, 40, 20);
        steps[5] += 1000;
        struct change_point change = change_point_find(steps, 40, STEP);
        placed +=
            abs((int)change.first - (int)first) <= 1 && fabs(change.after - change.before - 20) < 6;
    }
    assert_close(placed / series, 1, 0.05);
}

TEST(a_fall_a_pause_or_too_few_steps_are_no_change)
{
    make_steps(&(struct random){2}, 20, 1, 0);
    steps[18] += 1000;
    assert_int_equal(change_point_find(steps, 20, STEP).first, 0);
    raise_from(10, 20, -30);
    assert_int_equal(change_point_find(steps, 20, STEP).first, 0);
    raise_from(2, 20, 50);
    for (size_t count = 0; count < 5; count++)
        assert_int_equal(change_point_find(steps, count, STEP).first, 0);
}

/* The share of steady series of 6 to 100 steps, with noise of 1 to 5%, that get a change. */
static double false_alarms(bool has_heavy_tails)
{
    const int series = 1000;
    struct random random = {3};
    double alarms = 0;
    for (int i = 0; i < series; i++) {
        size_t count = 6 + random_below(&random, MAX_STEPS - 5);
        double sigma = 1 + 4 * random_uniform(&random);
        make_steps(&random, count, has_heavy_tails ? 0 : sigma, 0);
        for (size_t step = 0; has_heavy_tails && step < count; step++)
            steps[step] += sigma * random_heavy_tailed(&random);
        alarms += change_point_find(steps, count, STEP).first > 0;
    }
    return alarms / series;
}

TEST(noise_rarely_passes_for_a_change)
{
    /* 1 in 100, and twice the sampling error. */
    assert_close(false_alarms(false), 0, 0.016);
    assert_close(false_alarms(true), 0, 0.016);
}

/* A letter is a step: `X` is late, `x` nearly so, `.` on time, and a space is not judged. */
static struct timing timing_from(const char *picture, bool are_steps)
{
    int64_t numbers[MAX_STEPS];
    size_t count = 0;
    for (const char *letter = picture; *letter; letter++) {
        numbers[count] = 1000 + (letter - picture);
        steps[count] = *letter == 'X' ? 20 : *letter == 'x' ? 9 : 0;
        count += *letter != ' ';
    }
    return timing_of(steps, count, are_steps ? numbers : NULL, 10);
}

TEST(late_steps_have_a_pattern)
{
    static const struct {
        const char *picture, *pattern;
        size_t count, first, last;
    } cases[] = {
        {"XXXXXXXXXXXX", "throughout", 12, 0, 11},   {"XXXXX.XXXXXX", "throughout", 11, 0, 11},
        {".XXXXXXXXXXX", "throughout", 11, 1, 11},   {".......XXXXX", "from", 5, 7, 11},
        {".X.........XXXXX.XXX", "from", 9, 11, 19}, {"XXXX........", "until", 4, 0, 3},
        {"....XXXX....", "between", 4, 4, 7},        {".X...X...X..", "every", 3, 1, 9},
        {"X..X....XX.X", "scattered", 5, 0, 11},     {"..........XX", "scattered", 2, 10, 11},
        {".X.....X....", "scattered", 2, 1, 7},      {"............", "scattered", 0, 0, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct timing timing = timing_from(cases[i].picture, true);
        assert_string_equal(pattern_name(timing.pattern), cases[i].pattern);
        assert_int_equal(timing.count, cases[i].count);
        assert_int_equal(timing.first, cases[i].first);
        assert_int_equal(timing.last, cases[i].last);
    }
}

TEST(a_period_goes_by_step_numbers_and_may_skip_a_turn)
{
    const char *const pictures[] = {"X...X.  X...X. .X...", "X...X...X.......X...X..."};
    for (size_t i = 0; i < COUNT_OF(pictures); i++) {
        struct timing timing = timing_from(pictures[i], true);
        assert_int_equal(timing.pattern, PATTERN_EVERY);
        assert_int_equal(timing.every, 4);
    }
}

TEST(step_numbers_may_be_damaged)
{
    struct timing timing = timing_of((double[]){20, 20, 20}, 3, (int64_t[]){0, 1, INT64_MAX}, 10);
    assert_int_equal(timing.pattern, PATTERN_THROUGHOUT);
}

TEST(steps_that_are_nearly_as_late_before_give_no_onset)
{
    assert_int_not_equal(timing_from("xxxxxxXXXXXX", true).pattern, PATTERN_FROM);
}

TEST(slices_that_are_no_steps_have_no_period_or_onset)
{
    assert_int_equal(timing_from("X...X...X...", false).pattern, PATTERN_SCATTERED);
    assert_int_equal(timing_from("......XXXXXX", false).pattern, PATTERN_SCATTERED);
    assert_int_equal(timing_from("XXXXXXXXXXXX", false).pattern, PATTERN_THROUGHOUT);
}

RUN_TESTS(cmocka_unit_test(a_change_has_its_place_and_levels),
          cmocka_unit_test(a_change_is_placed_in_noise_and_beside_a_pause),
          cmocka_unit_test(a_fall_a_pause_or_too_few_steps_are_no_change),
          cmocka_unit_test(noise_rarely_passes_for_a_change),
          cmocka_unit_test(late_steps_have_a_pattern),
          cmocka_unit_test(a_period_goes_by_step_numbers_and_may_skip_a_turn),
          cmocka_unit_test(step_numbers_may_be_damaged),
          cmocka_unit_test(steps_that_are_nearly_as_late_before_give_no_onset),
          cmocka_unit_test(slices_that_are_no_steps_have_no_period_or_onset))
