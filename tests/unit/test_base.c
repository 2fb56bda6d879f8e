#include "base/intervals.h"
#include "base/names.h"
#include "base/numbers.h"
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

RUN_TESTS(cmocka_unit_test(overlapping_intervals_count_once),
          cmocka_unit_test(names_keep_their_index_as_the_table_grows),
          cmocka_unit_test(rank_lists_are_read_and_written),
          cmocka_unit_test(integers_that_overflow_are_unknown),
          cmocka_unit_test(escape_sequences_do_not_reach_the_terminal))
