#include "base/numbers.h"
#include "base/tasks/sorter.h"
#include "tests/unit/unit.h"

/* Few distinct values, so that many keys are equal. */
static struct sort_key key_of(uint32_t number)
{
    uint64_t hash = hash_mix(number, 1);
    return (struct sort_key){
        hash % 5 * 2,
        {(int64_t)(hash / 5 % 40) - 20, hash / 200 % 2 ? INT64_MAX : INT64_MIN, hash / 400 % 3}};
}

static int compare_numbers(const void *a, const void *b)
{
    struct sort_key left = key_of(*(const uint32_t *)a), right = key_of(*(const uint32_t *)b);
    int order = COMPARE(left.group, right.group);
    for (size_t i = 0; order == 0 && i < COUNT_OF(left.parts); i++)
        order = COMPARE(left.parts[i], right.parts[i]);
    return order;
}

/* Returns whether anything went to the disk. */
static bool check(uint32_t count, size_t run_size)
{
    struct spill spill = SPILL_UNUSED;
    struct sorter *sorter = sorter_new(&spill, run_size);
    VEC(uint32_t) expected = {0};
    for (uint32_t number = 0; number < count; number++) {
        const uint32_t copies[] = {number, number, number};
        struct sort_key key = key_of(number);
        sorter_add(sorter, &key, (struct text){(const char *)copies, number % 13});
        VEC_PUSH(expected, number);
    }
    VEC_SORT(expected, compare_numbers);
    VEC_EACH (number, expected) {
        const uint32_t copies[] = {*number, *number, *number};
        const struct sorted_record *record = sorter_next(sorter);
        struct sort_key key = key_of(*number);
        assert_non_null(record);
        assert_int_equal(record->key.group, key.group);
        assert_memory_equal(record->key.parts, key.parts, sizeof key.parts);
        assert_true(text_equals(record->bytes, (struct text){(const char *)copies, *number % 13}));
    }
    assert_null(sorter_next(sorter));
    assert_null(sorter_next(sorter));
    VEC_FREE(expected);
    sorter_free(sorter);
    bool has_spilled = spill.end > 0;
    spill_close(&spill);
    return has_spilled;
}

TEST(what_fits_stays_in_memory)
{
    assert_false(check(0, 1 << 20));
    assert_false(check(5000, 1 << 20));
}

TEST(runs_on_disk_are_merged_in_order)
{
    assert_true(check(5000, 32 << 10));
}

TEST(runs_of_runs_are_merged_with_no_disk_too)
{
    setenv("TMPDIR", "/absent", 1);
    assert_false(check(20000, 100));
    unsetenv("TMPDIR");
}

RUN_TESTS(cmocka_unit_test(what_fits_stays_in_memory),
          cmocka_unit_test(runs_on_disk_are_merged_in_order),
          cmocka_unit_test(runs_of_runs_are_merged_with_no_disk_too))
