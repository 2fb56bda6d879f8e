#include "collector/stacks/python_layout.h"
#include "collector/stacks/python_lines.h"
#include "collector/stacks/remote.h"
#include "collector/stacks/stack_log.h"
#include "collector/stacks/target.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tests/unit/unit.h"

static void count_kinds(void *context, struct record *record)
{
    ((int *)context)[record->kind]++;
}

/* main, at line 1, calls f at `line`. */
static uint32_t define(struct stack_log *log, int line, bool stands_still)
{
    struct named_frame frames[] = {{text_of("main\na.py"), 1}, {text_of("f\na.py"), line}};
    return stack_log_define(log, &(named_stack){frames, 2, 2}, false, stands_still, 0);
}

TEST(a_filling_table_keeps_room_for_what_recurs_and_then_for_what_stands_still)
{
    static struct stack_log log;
    int kinds[RECORD_KIND_LIMIT] = {0}, line = 2;
    stack_log_init(&log, 16);
    for (; line <= 8; line++)
        assert_int_equal(define(&log, line, false), line);
    for (; line <= 14; line++) {
        assert_int_equal(define(&log, line, false), 1);
        assert_int_equal(define(&log, line, false), line);
    }
    for (; line <= 16; line++) {
        assert_int_equal(define(&log, line, false) + define(&log, line, false), 2);
        assert_int_equal(define(&log, line, true), line);
    }
    assert_int_equal(define(&log, line, true), 1);
    assert_int_equal(define(&log, 5, false), 5);
    stack_log_collect(&log, count_kinds, kinds);
    assert_int_equal(kinds[RECORD_FUNCTION], 2);
    assert_int_equal(kinds[RECORD_FRAME], 16);
    assert_int_equal(kinds[RECORD_NOTE], 1);
    stack_log_free(&log);
}

TEST(samples_that_nobody_collects_are_bounded_and_their_loss_is_noted)
{
    static struct stack_log log;
    int kinds[RECORD_KIND_LIMIT] = {0};
    stack_log_init(&log, 16);
    for (int i = 0; i < 150000; i++)
        stack_log_sample(&log, 1, 1, 0, i, i + 1);
    stack_log_collect(&log, count_kinds, kinds);
    assert_int_equal(kinds[RECORD_STACK], 100000);
    assert_int_equal(kinds[RECORD_NOTE], 1);
    stack_log_free(&log);
}

TEST(any_bytes_will_do_as_a_line_table)
{
    for (uint64_t seed = 1; seed < 20000; seed++) {
        size_t length = seed % 24;
        char *table = xmalloc(length);
        for (size_t i = 0; i < length; i++)
            table[i] = (char)(hash_mix(seed, i) >> 20 | (seed % 2 ? 0 : 0x7f));
        for (int minor = 9; minor <= 11; minor++)
            assert_true(python_line_at(minor, (struct text){table, length},
                                       seed % 3 ? 1 : INT32_MAX, (int64_t)(seed % 40)) >= 0);
        free(table);
    }
}

TEST(debug_offsets_of_other_versions_or_out_of_bounds_are_refused)
{
    struct python_layout layout;
    uint64_t words[DEBUG_OFFSETS_WORDS] = {load_word("xdebugpy"), 0x030e00f0};
    assert_true(python_layout_of_runtime(&layout, words));
    words[1] = 0x030e00b1;
    assert_false(python_layout_of_runtime(&layout, words));
    words[1] = 0x030f00f0;
    assert_false(python_layout_of_runtime(&layout, words));
    words[1] = 0x030e00f0;
    for (size_t i = 3; i < COUNT_OF(words); i++)
        words[i] = 4096;
    assert_false(python_layout_of_runtime(&layout, words));
}

TEST(a_snapshot_holds_its_moment_and_fails_on_a_bad_address)
{
    size_t size = (size_t)getpagesize();
    uint64_t *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct snapshot snapshot = {0};
    address_vec route = {0};
    *page = 1;
    snapshot_begin(&snapshot, getpid(), &route);
    assert_int_equal(snapshot_pointer(&snapshot, (uintptr_t)page), 1);
    *page = 2;
    snapshot_begin(&snapshot, getpid(), &route);
    *page = 3;
    assert_int_equal(snapshot_pointer(&snapshot, (uintptr_t)page), 2);
    assert_false(snapshot.failed);
    snapshot_pointer(&snapshot, (uintptr_t)page + 1);
    assert_true(snapshot.failed);
    mprotect(page, size, PROT_NONE);
    snapshot_begin(&snapshot, getpid(), &route);
    assert_int_equal(snapshot_pointer(&snapshot, (uintptr_t)page), 0);
    assert_true(snapshot.failed);
    munmap(page, size);
    snapshot_free(&snapshot);
    VEC_FREE(route);
}

/* This program exports these, and so passes for a Python. */
char runtime[4096] __asm__("_PyRuntime"), PyCode_Type[8], Py_GetVersion[8];
uint64_t Py_Version;

/* Returns how many notes it has made. */
static int follow_at(struct target *target, struct pass *pass, int64_t now)
{
    int kinds[RECORD_KIND_LIMIT] = {0};
    pass->now = now;
    target_follow(target, pass);
    stack_log_collect(&pass->log, count_kinds, kinds);
    return kinds[RECORD_NOTE];
}

TEST(a_python_is_called_unknown_only_if_it_stays_so_and_is_looked_at_again)
{
    static struct pass pass;
    stack_log_init(&pass.log, 16);
    struct target *target = target_new(getpid(), NULL, 0);
    assert_int_equal(follow_at(target, &pass, 0) + follow_at(target, &pass, MILLISECOND), 0);
    assert_int_equal(target->state, TARGET_UNKNOWN_PYTHON);
    assert_int_equal(follow_at(target, &pass, 2 * SECOND), 1);
    assert_int_equal(follow_at(target, &pass, 10 * SECOND), 0);
    Py_Version = 0x030b07f0;
    assert_int_equal(follow_at(target, &pass, 20 * SECOND), 0);
    assert_int_equal(target->state, TARGET_PYTHON);
    assert_int_equal(target->threads.runtime.layout.minor, 11);
    target_free(target, &pass);
    stack_log_free(&pass.log);
}

RUN_TESTS(
    cmocka_unit_test(a_python_is_called_unknown_only_if_it_stays_so_and_is_looked_at_again),
    cmocka_unit_test(a_filling_table_keeps_room_for_what_recurs_and_then_for_what_stands_still),
    cmocka_unit_test(samples_that_nobody_collects_are_bounded_and_their_loss_is_noted),
    cmocka_unit_test(any_bytes_will_do_as_a_line_table),
    cmocka_unit_test(debug_offsets_of_other_versions_or_out_of_bounds_are_refused),
    cmocka_unit_test(a_snapshot_holds_its_moment_and_fails_on_a_bad_address))
