#include "base/intervals.h"
#include "base/names.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "tests/unit/unit.h"

TEST(overlapping_intervals_count_once)
{
    interval_set set = {0}, gaps = {0};
    intervals_add(&set, 50, 60);
    intervals_add(&set, 0, 10);
    intervals_add(&set, 5, 20);
    intervals_add(&set, 30, 30);
    intervals_add(&set, 52, 55);
    intervals_normalise(&set);
    assert_int_equal(set.count, 2);
    assert_int_equal(intervals_length(&set), 30);
    assert_int_equal(intervals_uncovered(&set, (struct interval){15, 70}), 40);
    assert_int_equal(intervals_uncovered(&set, (struct interval){70, 15}), 0);
    intervals_add_gaps(&gaps, &set, (struct interval){15, 70});
    assert_memory_equal(gaps.items, ((struct interval[]){{20, 50}, {60, 70}}),
                        2 * sizeof *gaps.items);
    VEC_FREE(set);
    VEC_FREE(gaps);
}

TEST(names_keep_their_index_as_the_table_grows)
{
    struct names names = {0};
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < 1000; i++)
            assert_int_equal(names_intern(&names, (struct text){(char *)&i, sizeof i}), i);
    assert_int_equal(names_intern(&names, text_of("")), 1000);
    assert_int_equal(names_get(&names, 1000).length, 0);
    names_free(&names);
}

TEST(rank_lists_are_read_and_written)
{
    int_vec ranks = {0};
    assert_true(rank_list_parse(text_of("0-3,8,10-11"), &ranks));
    char *list = rank_list_format(ranks.items, ranks.count);
    assert_string_equal(list, "0-3, 8, 10, 11");
    free(list);
    const char *const wrong[] = {"", "1,", "3-1", "-1", "a", "1-", "0-99999999"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(rank_list_parse(text_of(wrong[i]), &ranks));
    VEC_FREE(ranks);
}

TEST(integers_that_overflow_are_unknown)
{
    assert_true(text_to_int(text_of("9223372036854775807")) == INT64_MAX);
    assert_true(text_to_int(text_of("10159970886766084423")) == UNKNOWN);
    assert_true(text_to_int(text_of("-")) == UNKNOWN);
}

TEST(escape_sequences_do_not_reach_the_terminal)
{
    char name[] = "a\033[2Jb\xff \xc3\xa9";
    assert_string_equal(make_printable(name), "a?[2Jb? \xc3\xa9");
}

struct item {
    int key, place, padding;
};

static int by_key(const void *a, const void *b)
{
    return COMPARE(((const struct item *)a)->key, ((const struct item *)b)->key);
}

static uint64_t scramble(uint64_t number)
{
    return hash_number(HASH_SEED, number) >> 20;
}

TEST(sorting_is_stable_whatever_the_order)
{
    static struct item items[3000];
    for (int round = 0; round < 300; round++) {
        int count = round * round / 30,
            disorder = 1 + (int)(scramble(round) % 40) * (round % 5) * (round % 7);
        int64_t places = 0;
        for (int i = 0; i < count; i++)
            items[i] = (struct item){(round % 3 - 1) * (i % 700) + (int)(scramble(i) % disorder),
                                     .place = i};
        sort_array(items, count, sizeof *items, by_key);
        for (int i = 0; i < count; i++) {
            places += items[i].place;
            assert_true(i == 0 || items[i - 1].key < items[i].key ||
                        (items[i - 1].key == items[i].key && items[i - 1].place < items[i].place));
        }
        assert_int_equal(places, count * (count - 1) / 2);
    }
}

TEST(numbers_of_any_range_are_sorted)
{
    static int64_t values[2000], expected[2000];
    for (int shift = 0; shift < 64; shift += 7) {
        for (size_t i = 0; i < COUNT_OF(values); i++)
            values[i] = expected[i] = (int64_t)hash_mix(i, 1) >> shift;
        sort64(values, COUNT_OF(values));
        qsort(expected, COUNT_OF(values), sizeof *values, compare_int64);
        assert_memory_equal(values, expected, sizeof values);
    }
}

static void assert_line(char *line, const char *expected)
{
    assert_string_equal(line, expected);
    free(line);
}

TEST(progress_tells_bytes_and_time_left)
{
    assert_line(progress_line("Reading", 1 << 30, 4LL << 30, 10500 * MILLISECOND, 79),
                "Reading [######..................] 1.0 GiB of 4.0 GiB, 32 s left");
    assert_line(progress_line("Reading", 1, 100, 10 * SECOND, 79),
                "Reading [........................] 1 B of 100 B, 17 min left");
    assert_line(progress_line("Reading", 9, 5, 0, 12), "Reading [###");
}

RUN_TESTS(cmocka_unit_test(sorting_is_stable_whatever_the_order),
          cmocka_unit_test(numbers_of_any_range_are_sorted),
          cmocka_unit_test(progress_tells_bytes_and_time_left),
          cmocka_unit_test(overlapping_intervals_count_once),
          cmocka_unit_test(names_keep_their_index_as_the_table_grows),
          cmocka_unit_test(rank_lists_are_read_and_written),
          cmocka_unit_test(integers_that_overflow_are_unknown),
          cmocka_unit_test(escape_sequences_do_not_reach_the_terminal))
