#include <pthread.h>
#include <stdlib.h>

#include "collector/ring.h"
#include "tests/unit/unit.h"

enum {
    WRITERS = 4,
    EACH = 50000,
    RING_BYTES = 4096
};

static struct ring_reader new_ring(void)
{
    size_t size = sizeof(struct ring) + RING_BYTES;
    struct ring *ring = memset(aligned_alloc(64, size), 0, size);
    ring_init(ring, size, (struct detail_plan){0});
    return (struct ring_reader){.ring = ring, .capacity = ring->capacity};
}

static _Atomic int64_t writers_started, writers_done;

static void *write_many(void *ring)
{
    int64_t writer = writers_started++;
    for (int64_t i = 0; i < EACH; i++)
        ring_write(ring, RECORD_SPAN, i, (int64_t[]){writer, ~i}, 2, "0123456789abcdefghij",
                   i % 20);
    writers_done++;
    return NULL;
}

struct name_total {
    int64_t count, next[WRITERS];
};

static void check_record(void *context, struct record *record)
{
    struct name_total *total = context;
    assert_true(record->time >= total->next[record->fields[0]]);
    assert_int_equal(record->fields[1], ~record->time);
    assert_int_equal(record->text_length, record->time % 20);
    assert_int_equal(strncmp(record->text, "0123456789abcdefghij", record->text_length), 0);
    total->next[record->fields[0]] = record->time + 1;
    total->count++;
}

TEST(every_record_arrives_whole_or_is_counted_as_lost)
{
    struct ring_reader reader = new_ring();
    struct name_total total = {0};
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        pthread_create(&threads[i], NULL, write_many, reader.ring);
    while (writers_done < WRITERS)
        ring_drain(&reader, false, check_record, &total);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    ring_drain(&reader, true, check_record, &total);
    assert_false(reader.corrupt);
    assert_true(total.count > 0);
    assert_int_equal(total.count + reader.ring->lost[LOSS_BUFFER_FULL], WRITERS * EACH);
    free(reader.ring);
}

static void count_record(void *count, struct record *record)
{
    (void)record;
    ++*(int *)count;
}

TEST(a_ring_full_of_events_still_takes_a_definition)
{
    struct ring_reader reader = new_ring();
    while (ring_write(reader.ring, RECORD_EXIT, 0, NULL, 0, NULL, 0))
        continue;
    assert_true(ring_write(reader.ring, RECORD_GROUP, 0, NULL, 0, "0-3", 3));
    free(reader.ring);
}

TEST(a_writer_killed_in_mid_record_costs_only_that_record)
{
    struct ring_reader reader = new_ring();
    int count = 0;
    reader.ring->head = 5;
    ring_write(reader.ring, RECORD_EXIT, 0, NULL, 0, NULL, 0);
    ring_drain(&reader, false, count_record, &count);
    assert_int_equal(count, 0);
    ring_drain(&reader, true, count_record, &count);
    assert_int_equal(count, 1);
    assert_int_equal(reader.ring->lost[LOSS_HOOK_FAILED], 1);
    free(reader.ring);
}

TEST(an_overwritten_ring_is_not_believed)
{
    struct ring_reader reader = new_ring();
    int count = 0;
    ring_write(reader.ring, RECORD_EXIT, 0, NULL, 0, NULL, 0);
    memset(reader.ring->data, 0xff, RING_BYTES);
    ring_drain(&reader, false, count_record, &count);
    assert_true(reader.corrupt);
    assert_int_equal(count, 0);
    free(reader.ring);
}

RUN_TESTS(cmocka_unit_test(every_record_arrives_whole_or_is_counted_as_lost),
          cmocka_unit_test(a_ring_full_of_events_still_takes_a_definition),
          cmocka_unit_test(a_writer_killed_in_mid_record_costs_only_that_record),
          cmocka_unit_test(an_overwritten_ring_is_not_believed))
