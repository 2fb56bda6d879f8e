/* The test of evidence, on tables of seeded noise with and without faults. A step takes 100. */
#include "analysis/excess/significance.h"
#include "tests/unit/diagnosis/random.h"
#include "tests/unit/unit.h"

#define STEP 100.0
#define MEASURES 3 /* so many tables share the false alarms of a job */
#define MAX_SLICES 100
#define MAX_MEMBERS 64
#define MEMBER(number) (UINT64_C(1) << (number))

static struct random generator;
static double cells[MAX_MEMBERS * MAX_SLICES];
static int64_t numbers[MAX_SLICES];
static struct time_table table;

static double *row(size_t member)
{
    return cells + member * table.slices;
}

/* Each member's noise is autoregressive. */
static void make_table(size_t members, size_t slices, double sigma, double correlation)
{
    table = (struct time_table){
        members, slices, cells, numbers, STEP, STEP / 250, MEASURES * (double)members};
    for (size_t member = 0; member < members; member++)
        random_series(&generator, row(member), slices, sigma, correlation);
    for (size_t i = 0; i < members * slices; i++)
        cells[i] += STEP;
    for (size_t i = 0; i < slices; i++)
        numbers[i] = 500 + (int64_t)i;
}

static void delay(size_t member, size_t first, size_t end, size_t every, double time)
{
    for (size_t i = first; i < end; i += every)
        row(member)[i] += time;
}

static void slow_down(size_t member, double time)
{
    delay(member, 0, table.slices, 1, time);
}

/* A bit for each member with that kind of shift. Frees the shifts. */
static uint64_t members_with(struct shift *shifts, enum shift_kind kind)
{
    uint64_t found = 0;
    for (size_t member = 0; member < table.members; member++)
        found |= shifts[member].kind == kind ? MEMBER(member) : 0;
    free(shifts);
    return found;
}

static uint64_t late_members(void)
{
    return members_with(significance_test(&table), SHIFT_REPEATED);
}

static void white(size_t members, size_t slices)
{
    make_table(members, slices, 1 + 4 * random_uniform(&generator), 0);
}

static void wandering(size_t members, size_t slices)
{
    double sigma = 1 + 4 * random_uniform(&generator);
    make_table(members, slices, sigma, 0.8 * random_uniform(&generator));
}

static void heavy_tailed(size_t members, size_t slices)
{
    make_table(members, slices, 0, 0);
    for (size_t i = 0; i < members * slices; i++)
        cells[i] += 3 * random_heavy_tailed(&generator);
}

/* All grow 20% slower, and each drifts by about 1% more or less. */
static void drifting(size_t members, size_t slices)
{
    make_table(members, slices, 2, 0);
    for (size_t member = 0; member < members; member++) {
        double own = random_normal(&generator);
        for (size_t i = 0; i < slices; i++)
            row(member)[i] += (20 + own) * (double)i / (double)slices;
    }
}

static void pauses_by_turns(size_t members, size_t slices)
{
    make_table(members, slices, 1, 0);
    for (size_t i = 0; i < slices; i++) {
        size_t member = random_below(&generator, members);
        if (random_uniform(&generator) < 0.5)
            row(member)[i] += 10 + 40 * random_uniform(&generator);
    }
}

/* Up to 70% of the times are not known. */
static void with_blanks(size_t members, size_t slices)
{
    double share = 0.7 * random_uniform(&generator);
    white(members, slices);
    for (size_t i = 0; i < members * slices; i++)
        cells[i] = random_uniform(&generator) < share ? NAN : cells[i];
}

/* The share of healthy tables in which someone is blamed, for 2 to 64 members and `fewest` to 100
 * slices. Large tables are drawn less often, as they take long. */
static double false_alarms(void (*make)(size_t members, size_t slices), size_t fewest)
{
    const size_t members[] = {2, 3, 4, 8, 16, 64}, slices[] = {3, 5, 10, 30, 100};
    int alarms = 0, all = 0;
    generator = (struct random){1};
    for (size_t m = 0; m < COUNT_OF(members); m++) {
        for (size_t s = 0; s < COUNT_OF(slices); s++) {
            size_t tables = members[m] * slices[s] > 400 ? 5 : 50;
            for (size_t i = 0; slices[s] >= fewest && i < tables; i++, all++) {
                make(members[m], slices[s]);
                alarms += late_members() != 0;
            }
        }
    }
    return (double)alarms / all;
}

/* 1 in 100, and twice the sampling error of 1,000 tables. */
#define assert_rare(share) assert_close(share, 0, 0.016)

TEST(white_noise_rarely_blames_anyone)
{
    assert_rare(false_alarms(white, 3));
}

TEST(wandering_noise_rarely_blames_anyone)
{
    assert_rare(false_alarms(wandering, 3));
}

TEST(heavy_tails_rarely_blame_anyone)
{
    assert_rare(false_alarms(heavy_tailed, 3));
}

TEST(drift_rarely_blames_anyone)
{
    assert_rare(false_alarms(drifting, 3));
}

/* In fewer slices, all of three pauses often fall to one member, which is then named. */
TEST(pauses_by_turns_rarely_blame_anyone)
{
    assert_rare(false_alarms(pauses_by_turns, 10));
}

TEST(blanks_rarely_blame_anyone)
{
    assert_rare(false_alarms(with_blanks, 3));
}

/* The share of tables with noise of 2% in which the fault's members, and no others, are found. */
static double detections(size_t members, size_t slices, void (*add_fault)(void), uint64_t expected)
{
    const int tables = 40;
    double found = 0;
    generator = (struct random){2};
    for (int i = 0; i < tables; i++) {
        make_table(members, slices, 2, 0.4);
        add_fault();
        found += late_members() == expected;
    }
    return found / tables;
}

#define assert_usual(share) assert_close(share, 1, 0.1)

static void small_shift(void)
{
    slow_down(1, 6);
}

static void large_shift(void)
{
    slow_down(1, 30);
}

TEST(a_steady_shift_is_found)
{
    assert_usual(detections(2, 60, small_shift, MEMBER(1)));
    assert_usual(detections(8, 20, small_shift, MEMBER(1)));
    assert_usual(detections(64, 20, small_shift, MEMBER(1)));
}

TEST(a_large_shift_needs_few_slices)
{
    for (size_t slices = 1; slices <= 4; slices++) {
        assert_usual(detections(2, slices, large_shift, MEMBER(1)));
        assert_usual(detections(8, slices, large_shift, MEMBER(1)));
    }
}

static void last_quarter(void)
{
    delay(1, 30, 40, 1, 15);
}

static void in_the_middle(void)
{
    delay(1, 12, 22, 1, 15);
}

static void every_fifth(void)
{
    delay(1, 3, 40, 5, 15);
}

TEST(stretches_and_periods_are_found)
{
    assert_usual(detections(4, 40, last_quarter, MEMBER(1)));
    assert_usual(detections(4, 40, in_the_middle, MEMBER(1)));
    assert_usual(detections(4, 40, every_fifth, MEMBER(1)));
}

/* Ten pauses of member 1, at no period, and one each of two others. */
static void most_bursts(void)
{
    const size_t slices[] = {1, 4, 9, 11, 18, 22, 23, 29, 35, 38};
    for (size_t i = 0; i < COUNT_OF(slices); i++)
        row(1)[slices[i]] += 40;
    row(4)[6] += 40;
    row(6)[31] += 40;
}

TEST(a_member_that_owns_the_bursts_is_found)
{
    assert_usual(detections(8, 40, most_bursts, MEMBER(1)));
}

static void two_slow(void)
{
    slow_down(1, 60);
    slow_down(6, 8);
}

static void half_slow(void)
{
    for (size_t member = table.members / 2; member < table.members; member++)
        slow_down(member, 20);
}

TEST(slow_members_do_not_hide_each_other)
{
    assert_usual(detections(8, 20, two_slow, MEMBER(1) | MEMBER(6)));
    assert_usual(detections(4, 20, half_slow, 0xc));
    assert_usual(detections(16, 20, half_slow, 0xff00));
}

TEST(a_shift_has_its_level_and_total)
{
    make_table(4, 20, 0, 0);
    delay(2, 12, 20, 1, 30);
    struct shift *shifts = significance_test(&table);
    assert_int_equal(shifts[2].kind, SHIFT_REPEATED);
    assert_close(shifts[2].level, 15, 1e-9);
    assert_close(shifts[2].total, 8 * 30, 1e-9);
    assert_int_equal(members_with(shifts, SHIFT_NONE), 0xb);
}

TEST(steady_members_may_differ_a_little_and_one_may_be_faster)
{
    make_table(4, 100, 0, 0);
    slow_down(1, table.least_noise);
    slow_down(2, -30);
    assert_int_equal(members_with(significance_test(&table), SHIFT_NONE), 0xf);
}

TEST(one_pause_is_lone_unless_a_peer_has_its_like)
{
    generator = (struct random){3};
    make_table(4, 30, 2, 0);
    row(2)[11] += 500;
    assert_int_equal(members_with(significance_test(&table), SHIFT_NONE), 0xf);
    struct shift *shifts = significance_test_lone_pauses(&table);
    assert_int_equal(shifts[2].kind, SHIFT_LONE);
    assert_close(shifts[2].total, 500, 10);
    assert_int_equal(members_with(shifts, SHIFT_NONE), 0xb);
    row(0)[11] += 400; /* together, as two ranks that save a checkpoint */
    assert_int_equal(members_with(significance_test_lone_pauses(&table), SHIFT_LONE), 0x5);
    row(0)[20] += 400;
    row(0)[11] -= 400;
    assert_int_equal(members_with(significance_test_lone_pauses(&table), SHIFT_NONE), 0xf);
}

static uint64_t slow_majority(void)
{
    return members_with(significance_test_majority(&table, 0.3), SHIFT_REPEATED);
}

TEST(a_slow_majority_is_found_if_enough_are_fast)
{
    generator = (struct random){4};
    make_table(8, 20, 1, 0);
    assert_int_equal(slow_majority(), 0);
    for (size_t member = 3; member < 8; member++)
        slow_down(member, 25);
    assert_int_equal(slow_majority(), 0xf8);
    /* One fast member is the odd one itself. */
    slow_down(1, 25);
    slow_down(2, 25);
    assert_int_equal(slow_majority(), 0);
}

static void shift_among_blanks(void)
{
    slow_down(1, 15);
    delay(1, 0, table.slices, 3, NAN);
    delay(2, 0, table.slices, 1, NAN);
    for (size_t member = 0; member < table.members; member++)
        row(member)[7] = NAN;
}

TEST(blanks_hide_no_shift)
{
    assert_usual(detections(5, 20, shift_among_blanks, MEMBER(1)));
}

TEST(tables_with_nothing_to_compare_blame_nobody)
{
    for (size_t members = 0; members < 4; members++) {
        for (size_t slices = 0; slices < 4; slices++) {
            make_table(members, slices, 0, 0);
            assert_int_equal(late_members() | slow_majority(), 0);
            for (size_t member = 0; member < members; member++)
                slow_down(member, member ? NAN : 1000);
            assert_int_equal(late_members() | slow_majority(), 0);
        }
    }
}

RUN_TESTS(cmocka_unit_test(white_noise_rarely_blames_anyone),
          cmocka_unit_test(wandering_noise_rarely_blames_anyone),
          cmocka_unit_test(heavy_tails_rarely_blame_anyone),
          cmocka_unit_test(drift_rarely_blames_anyone),
          cmocka_unit_test(pauses_by_turns_rarely_blame_anyone),
          cmocka_unit_test(blanks_rarely_blame_anyone), cmocka_unit_test(a_steady_shift_is_found),
          cmocka_unit_test(a_large_shift_needs_few_slices),
          cmocka_unit_test(stretches_and_periods_are_found),
          cmocka_unit_test(a_member_that_owns_the_bursts_is_found),
          cmocka_unit_test(slow_members_do_not_hide_each_other),
          cmocka_unit_test(a_shift_has_its_level_and_total),
          cmocka_unit_test(steady_members_may_differ_a_little_and_one_may_be_faster),
          cmocka_unit_test(one_pause_is_lone_unless_a_peer_has_its_like),
          cmocka_unit_test(a_slow_majority_is_found_if_enough_are_fast),
          cmocka_unit_test(blanks_hide_no_shift),
          cmocka_unit_test(tables_with_nothing_to_compare_blame_nobody))
