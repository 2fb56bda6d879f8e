/* The writer, fed days of records in a moment. */
#include <glob.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/recorder/rank_writer.h"
#include "tests/unit/unit.h"
#include "trace/ddpt/rank_scanner.h"
#include "trace/format/rank_format_gpu.h"
#include "trace/format/rank_format_life.h"
#include "trace/format/rank_format_stacks.h"

#define LIMIT (512 << 10)
#define EPOCH (1700000000 * SECOND)
#define ADD(kind, time, ...)                                                                       \
    rank_writer_add(&writer, &(struct record){kind, time, COUNT_OF(((int64_t[]){__VA_ARGS__})),    \
                                              .fields = {__VA_ARGS__}})

static struct rank_writer writer;
static char folder[32];
static int64_t now, calls;

static void begin(void)
{
    snprintf(folder, sizeof folder, "/tmp/ddptrace-unit-XXXXXX");
    char *stem = xformat("%s/a", mkdtemp(folder));
    assert_true(rank_writer_open(&writer, stem, (struct disk_limit){LIMIT, true},
                                 &(struct record){RECORD_IDENTITY, EPOCH, .text = ""}));
    free(stem);
    now = EPOCH;
    ADD(RECORD_GROUP, now, 1, BACKEND_MPI, 2, 0);
}

static void end(void)
{
    rank_writer_discard(&writer);
    assert_int_equal(rmdir(folder), 0);
}

static void call(int64_t group, int64_t start, int64_t length)
{
    calls++;
    ADD(RECORD_ENTER, start, calls, group, calls, OP_ALLREDUCE, 4, -1, CALL_BLOCKS_HOST, 1);
    ADD(RECORD_EXIT, start + length, calls, 0);
}

static void flush_within_limit(void)
{
    rank_writer_flush(&writer, now);
    char *pattern = xformat("%s/*", folder);
    glob_t found;
    off_t size = 0;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        assert_int_equal(stat(found.gl_pathv[i], &status), 0);
        size += status.st_size;
    }
    assert_in_range(size, 1, LIMIT);
    globfree(&found);
    free(pattern);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        assert_int_equal(writer.lost[reason], 0);
}

/* What the newest part holds by itself. */
struct part_contents {
    period_vec periods;
    VEC(struct record) records, carried; /* without their texts */
};

static struct part_contents read_newest(void)
{
    struct part_contents part = {0};
    struct rank_scanner scanner;
    struct error error;
    assert_true(rank_scanner_open(&scanner, writer.path, &error));
    for (struct record record; rank_scanner_next(&scanner, &record);) {
        struct chunk_cursor nested = {0};
        if (record.kind == RECORD_HISTORY)
            assert_true(periods_decode(&record, SIZE_MAX, &part.periods));
        else if (record.kind == RECORD_CARRIED)
            chunk_open_nested(&nested, &record);
        else
            VEC_PUSH(part.records, record);
        while (chunk_next(&nested, &record))
            VEC_PUSH(part.carried, record);
        VEC_FREE(nested.raw);
    }
    assert_int_equal(scanner.damaged_bytes, 0);
    rank_scanner_close(&scanner);
    return part;
}

static struct part_contents read_fresh_part(void)
{
    rank_writer_start_part(&writer, now);
    return read_newest();
}

static void free_part(struct part_contents *part)
{
    VEC_FREE(part->periods);
    VEC_FREE(part->records);
    VEC_FREE(part->carried);
}

#define COUNT(records, condition)                                                                  \
    ({                                                                                             \
        int count_ = 0;                                                                            \
        VEC_EACH (record, records)                                                                 \
            count_ += (condition);                                                                 \
        count_;                                                                                    \
    })

static size_t heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

TEST(every_step_is_counted_in_flat_memory_and_the_longest_is_kept)
{
    const int64_t steps = 200000, stall = 12345;
    int64_t in_calls = 0;
    size_t early_heap = 0;
    begin();
    for (int64_t step = 0; step < steps; step++) {
        int64_t noise = (int64_t)(hash_number(HASH_SEED, (uint64_t)step) % 9000) * MICROSECOND;
        int64_t wait = step == stall ? 70 * SECOND : MILLISECOND + noise;
        ADD(RECORD_SPAN, now, 2 * MILLISECOND, SPAN_INPUT, 1, 0);
        call(1, now + SECOND, wait);
        if (step < 500 || step >= 600) /* whose records were lost */
            ADD(RECORD_STEP, now, SECOND + wait, step);
        now += SECOND + wait;
        in_calls += wait;
        if (step % 500 == 0)
            flush_within_limit();
        early_heap = step == steps / 10 ? heap_in_use() : early_heap;
    }
    assert_in_range(heap_in_use(), 0, early_heap + (64 << 10));
    struct part_contents part = read_fresh_part();
    period_vec *periods = &part.periods;
    for (size_t i = 1; i < periods->count; i++)
        assert_int_equal(periods->items[i].position,
                         periods->items[i - 1].position + periods->items[i - 1].count);
    assert_int_equal(VEC_LAST(*periods).count, 1);
    periods_coarsen(periods, 0, 2);
    const struct period *first = periods->items, *rest = first + 1;
    assert_int_equal(first->count + rest->count, steps);
    assert_int_equal((first->length + rest->length) * MICROSECOND, now - EPOCH);
    assert_int_equal(rest->end * MICROSECOND, now);
    assert_near((first->in_calls + rest->in_calls) * MICROSECOND, in_calls, 100 * MILLISECOND);
    assert_int_equal(rest->input, (steps - 1) * 2000);
    assert_int_equal(rest->longest_position, stall);
    assert_int_equal(rest->longest, 71000000);
    assert_int_equal(rest->longest_in_calls, 70000000);
    free_part(&part);
    end();
}

TEST(without_steps_the_calls_are_counted)
{
    begin();
    for (int i = 0; i <= 50000; i++, now += 30 * MILLISECOND) {
        now += i == 777 ? 9 * SECOND : 0;
        call(1, now, 10 * MILLISECOND);
    }
    struct part_contents part = read_fresh_part();
    periods_coarsen(&part.periods, 0, 1);
    assert_int_equal(part.periods.items->count, 50000);
    assert_int_equal(part.periods.items->in_calls, 50000 * 10000);
    assert_int_equal(part.periods.items->longest, 9030000);
    free_part(&part);
    end();
}

TEST(late_kernels_count_once_in_their_steps_and_unsampled_steps_are_unknown)
{
    begin();
    for (int64_t step = 0; step < 4; step++, now += SECOND) {
        ADD(RECORD_NCCL_OP, now, step + 1, step + 1, 1, step);
        ADD(RECORD_STEP, now, SECOND, step);
        if (step == 1 || step == 2)
            ADD(RECORD_TRACING, now + SECOND, step == 2, 0);
    }
    ADD(RECORD_NCCL_KERNEL, EPOCH + 900 * MILLISECOND, 300 * MILLISECOND);
    ADD(RECORD_NCCL_KERNEL, EPOCH + 800 * MILLISECOND, 500 * MILLISECOND);
    ADD(RECORD_NCCL_KERNEL, EPOCH + 3800 * MILLISECOND, 100 * MILLISECOND);
    struct part_contents part = read_fresh_part();
    const int64_t expected[] = {200000, 300000, -1, 100000};
    assert_int_equal(part.periods.count, 4);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(part.periods.items[i].longest_in_calls, expected[i]);
    free_part(&part);
    end();
}

TEST(an_open_call_and_a_capture_outlive_any_number_of_parts)
{
    begin();
    ADD(RECORD_NCCL_PLAN, now, 256, 0, 1, 0);
    ADD(RECORD_NCCL_OP, now, 1, 256, 1, -1, -1, 4, 1, -1, 1, 0, 0, NCCL_OP_IN_GRAPH);
    ADD(RECORD_ENTER, now, 1 << 30, 1, 7, OP_BARRIER, 0, -1, CALL_NONBLOCKING, 1);
    for (int64_t i = 2; writer.identity.fields[IDENTITY_PART] < 12; i++) {
        now += (int64_t)(hash_number(HASH_SEED, (uint64_t)i) % SECOND) + 1;
        call(1, now, 1);
        ADD(RECORD_NCCL_OP, now, i, 256, 1, -1, -1, 4, 1, -1, 1, 0, 0, NCCL_OP_IN_GRAPH);
    }
    struct part_contents part = read_newest();
    assert_int_equal(COUNT(part.carried, record->kind == RECORD_ENTER && record->time == EPOCH), 1);
    assert_in_range(COUNT(part.carried, record->kind == RECORD_ENTER), 1, 2);
    assert_int_equal(COUNT(part.carried, record->kind == RECORD_NCCL_PLAN), 1);
    assert_int_equal(COUNT(part.carried, record->kind == RECORD_NCCL_OP && record->time == EPOCH),
                     1);
    assert_in_range(part.carried.count, 100, 2000);
    free_part(&part);
    end();
}

TEST(a_deletion_that_the_next_part_finds_first_is_still_told)
{
    begin();
    char *first = xstrdup(writer.path);
    assert_int_equal(unlink(first) + rmdir(folder), 0);
    while (writer.identity.fields[IDENTITY_PART] == 0) {
        now += (int64_t)(hash_number(HASH_SEED, (uint64_t)calls) % SECOND) + 1;
        call(1, now, 1);
    }
    assert_true(rank_writer_replace_deleted(&writer, now));
    assert_int_equal(writer.identity.fields[IDENTITY_PART], 1);
    assert_string_equal(writer.deleted_path, first);
    free(first);
    end();
}

TEST(a_part_has_the_frames_that_it_uses_and_no_others)
{
    begin();
    for (int64_t id = 1; id <= 3000; id++) {
        ADD(RECORD_FUNCTION, now, id, 0);
        ADD(RECORD_FRAME, now, id, id / 2, id, 1);
    }
    rank_writer_start_part(&writer, now);
    ADD(RECORD_STACK, now, 5, 1, 0, 1);
    ADD(RECORD_FUNCTION, now, 3001, 0);
    ADD(RECORD_FRAME, now, 3001, 4, 3001, 1);
    flush_within_limit();
    struct part_contents part = read_newest();
    int64_t frames = 0;
    VEC_EACH (record, part.records)
        frames = record->kind == RECORD_FRAME ? frames * 10 + record->fields[0] % 10 : frames;
    assert_int_equal(frames, 12541);
    assert_int_equal(COUNT(part.records, record->kind == RECORD_FUNCTION), 5);
    free_part(&part);
    end();
}

TEST(groups_that_are_made_for_ever_take_neither_the_disk_nor_the_memory)
{
    const int64_t last = 160000;
    size_t early_heap = 0;
    begin();
    ADD(RECORD_SETUP, now, 1, SETUP_JOIN, 1, 0);
    ADD(RECORD_SETUP_END, now, 1, 0);
    for (int64_t id = 2; id <= last; id++, now += SECOND) {
        ADD(RECORD_SETUP, now, id, SETUP_GROUP, 7, 2);
        if (id < last)
            ADD(RECORD_SETUP_END, now, id, 0);
        ADD(RECORD_GROUP, now, id, BACKEND_MPI, 2, id);
        if (id % 1000 == 0) {
            call(1, now, 1);
            flush_within_limit();
        }
        early_heap = id <= last / 2 && id % 1000 == 0
                         ? (size_t)max64((int64_t)early_heap, (int64_t)heap_in_use())
                         : early_heap;
    }
    assert_in_range(heap_in_use(), 0, early_heap + early_heap / 4);
    struct part_contents part = read_fresh_part();
    assert_in_range(writer.head_size, 1, LIMIT / 32);
    assert_int_equal(COUNT(part.records, record->kind == RECORD_GROUP && record->fields[0] == 1 &&
                                             record->fields[GROUP_LAST_ORDER] == calls),
                     1);
    assert_int_equal(COUNT(part.records, record->kind == RECORD_SETUP),
                     COUNT(part.records, record->kind == RECORD_SETUP_END) + 1);
    assert_int_equal(COUNT(part.records, record->kind == RECORD_SETUP &&
                                             record->fields[SETUP_KIND] == SETUP_JOIN),
                     1);
    assert_int_equal(COUNT(part.records, record->kind == RECORD_SETUP &&
                                             record->fields[SETUP_ORDINAL] == last - 1),
                     1);
    free_part(&part);
    end();
}

RUN_TESTS(cmocka_unit_test(every_step_is_counted_in_flat_memory_and_the_longest_is_kept),
          cmocka_unit_test(without_steps_the_calls_are_counted),
          cmocka_unit_test(late_kernels_count_once_in_their_steps_and_unsampled_steps_are_unknown),
          cmocka_unit_test(an_open_call_and_a_capture_outlive_any_number_of_parts),
          cmocka_unit_test(a_deletion_that_the_next_part_finds_first_is_still_told),
          cmocka_unit_test(a_part_has_the_frames_that_it_uses_and_no_others),
          cmocka_unit_test(groups_that_are_made_for_ever_take_neither_the_disk_nor_the_memory))
