#include "collector/config/config.h"
#include "tests/unit/unit.h"

TEST(a_config_overrides_only_what_it_names)
{
    struct record_config config = config_defaults();
    struct error error;
    const char *text = "\xef\xbb\xbf{\"window\": {\"first_step\": 3, \"outside\": \"light\"},\r\n"
                       "\"probe_clocks\": false}";
    assert_true(config_parse(&config, text, "c.json", &error));
    assert_int_equal(config.plan.first_step, 3);
    assert_int_equal(config.plan.last_step, INT64_MAX);
    assert_int_equal(config.plan.outside, DETAIL_LIGHT);
    assert_int_equal(config.plan.inside, DETAIL_FULL);
    assert_false(config.probe_clocks);
    assert_int_equal(config.buffer_kb, config_defaults().buffer_kb);
}

TEST(an_error_names_the_file_and_the_key)
{
    const char *const cases[][2] = {
        {"{\"detial\": \"full\"}", "c.json: unknown key \"detial\""},
        {"{\"window\": {\"first\": 1}}", "unknown key \"window.first\""},
        {"{\"detail\": \"off\"}", "\"detail\" must be \"light\" or \"full\", not \"off\""},
        {"{\"buffer_kb\": 1.5}", "\"buffer_kb\" must be a whole number"},
        {"{\"buffer_kb\": \"64\"}", "\"buffer_kb\" must be a whole number"},
        {"{\"max_file_mb\": 0}", "\"max_file_mb\" must be"},
        {"{\"probe_clocks\": 1}", "\"probe_clocks\" must be true or false"},
        {"{\"window\": 5}", "\"window\" must be an object"},
        {"{\"window\": {\"first_step\": 5, \"last_step\": 4}}", "\"window.last_step\" lies before"},
        {"{\"detail\": \"full\", \"detail\": \"light\"}", "\"detail\" is given twice"},
        {"{\n\"detail\": \"full\"\n} x", "line 3: not valid JSON"},
        {"[]", "a JSON object"},
        {"{\"window\": {\"signal\": \"SIGKILL\"}}", "\"window.signal\" must be \"SIGUSR1\" or"},
        {"{\"window\": {\"first_step\": 1, \"duration_s\": 5}}", "needs \"start_s\" or"},
        {"{\"cupti_library\": \"\"}", "\"cupti_library\" must be a path"},
        {"{\"comm_kernels\": \"mine\"}", "\"comm_kernels\" must be a list of parts"},
        {"{\"comm_kernels\": [\"*\"]}", "\"comm_kernels\" must be a list of parts"},
        {"{\"sample_every\": 0}", "\"sample_every\" must be a whole number from 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct record_config config = config_defaults();
        struct error error;
        assert_false(config_parse(&config, cases[i][0], "c.json", &error));
        assert_contains(error.text, cases[i][1]);
    }
}

RUN_TESTS(cmocka_unit_test(a_config_overrides_only_what_it_names),
          cmocka_unit_test(an_error_names_the_file_and_the_key))
