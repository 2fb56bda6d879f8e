#include "base/numbers.h"
#include "tests/unit/unit.h"
#include "trace/json/json.h"

TEST(microseconds_become_exact_nanoseconds)
{
    const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"1712195495519689.047", INT64_C(1712195495519689047)},
        {"1706850122862310", INT64_C(1706850122862310000)},
        {"0.5", 500},
        {"1.0004", 1000},
        {"1.0005", 1001},
        {"-2.25", -2250},
        {"1.7121954955e+15", INT64_C(1712195495500000000)},
        {"1e-3", 1},
        {"4e-9", 0},
        {"\"12.5\"", 12500},
        {"1e30", UNKNOWN},
        {"99999999999999999999", UNKNOWN},
        {"nan", UNKNOWN},
        {"1x", UNKNOWN},
        {"", UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(json_microseconds(text_of(cases[i].text)), cases[i].ns);
}

static void assert_rewritten(const char *input, const char *expected, size_t repairs)
{
    byte_vec out = {0};
    assert_int_equal(json_write_value(&out, text_of(input)), repairs);
    VEC_PUSH(out, 0);
    assert_string_equal(out.items, expected);
    VEC_FREE(out);
}

TEST(valid_values_are_only_compacted)
{
    assert_rewritten("{ \"a\\\\\": [1, -0.5e+3, true],\n \"b\": \"x \\\" \\u00e9, \", \"c\": {} }",
                     "{\"a\\\\\":[1,-0.5e+3,true],\"b\":\"x \\\" \\u00e9, \",\"c\":{}}", 0);
    assert_rewritten("10159970886766084423", "10159970886766084423", 0);
}

TEST(what_pytorch_gets_wrong_is_repaired)
{
    assert_rewritten("{\"n\": \"say \"hi\" now\"}", "{\"n\":\"say \\u0022hi\\u0022 now\"}", 2);
    assert_rewritten("[nan, -inf, 01, 1., 2,]", "[\"nan\",\"-inf\",\"01\",\"1.\",2]", 4);
    assert_rewritten("\"a\nb\\q\xff\"", "\"a\\u000ab\\u005cq\\ufffd\"", 3);
}

TEST(every_prefix_of_a_value_asks_for_more)
{
    const char *whole = "{\"a\": [12, \"x\\\"y\", {\"b\": null}], \"c\": \"d\"}";
    for (size_t length = 0; length <= strlen(whole); length++) {
        char *copy = xstrndup(whole, length);
        struct json_cursor cursor = {copy, copy + length, false, JSON_OK};
        json_value(&cursor);
        assert_int_equal(cursor.status, length == strlen(whole) ? JSON_OK : JSON_CUT);
        free(copy);
    }
}

TEST(deep_nesting_is_refused)
{
    char deep[100000];
    memset(deep, '[', sizeof deep);
    struct json_cursor cursor = json_cursor_of((struct text){deep, sizeof deep});
    json_value(&cursor);
    assert_int_equal(cursor.status, JSON_MALFORMED);
}

TEST(members_are_found_at_their_own_level)
{
    struct text object =
        text_of("{\"inner\": {\"rank\": 1}, \"rank\": \"7\", \"list\": [4, [5], 6]}");
    assert_int_equal(json_int(json_member(object, "rank")), 7);
    assert_int_equal(json_int(json_element(json_member(object, "list"), 2)), 6);
    assert_null(json_member(object, "absent").bytes);
    assert_null(json_element(object, 0).bytes);
}

/* A word at the start keeps a list from being passed over 16 bytes at a time. */
TEST(a_fault_is_seen_anywhere_in_a_long_list_of_numbers)
{
    static const char list[] = "0, 1, 20,300, 4000, 50000, 600000,0,7, 80, 900, 1000, 1100, 0, 12]";
    size_t strict = 0;
    for (size_t place = 1; place < strlen(list); place++) {
        for (const char *byte = "0, ]\"x.-\xff"; *byte; byte++) {
            char *fast = xformat("[%s", list), *slow = xformat("[null,%s", list);
            fast[strlen("[") + place] = slow[strlen("[null,") + place] = *byte;
            struct json_cursor ours = json_cursor_of(text_of(fast)),
                               theirs = json_cursor_of(text_of(slow));
            json_value(&ours);
            json_value(&theirs);
            assert_int_equal(ours.status, theirs.status);
            assert_int_equal(ours.end - ours.at, theirs.end - theirs.at);
            assert_int_equal(json_is_strict(text_of(fast)), json_is_strict(text_of(slow)));
            strict += json_is_strict(text_of(fast));
            free(fast);
            free(slow);
        }
    }
    assert_in_range(strict, 20, 200);
}

TEST(an_empty_text_ends_where_it_starts)
{
    assert_null(json_member((struct text){"{\"a\": 1}", 0}, "a").bytes);
}

RUN_TESTS(cmocka_unit_test(an_empty_text_ends_where_it_starts),
          cmocka_unit_test(microseconds_become_exact_nanoseconds),
          cmocka_unit_test(valid_values_are_only_compacted),
          cmocka_unit_test(what_pytorch_gets_wrong_is_repaired),
          cmocka_unit_test(every_prefix_of_a_value_asks_for_more),
          cmocka_unit_test(a_fault_is_seen_anywhere_in_a_long_list_of_numbers),
          cmocka_unit_test(deep_nesting_is_refused),
          cmocka_unit_test(members_are_found_at_their_own_level))
