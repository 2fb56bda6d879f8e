#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"
#include "collector/recorder/rank_writer.h"
#include "tests/unit/unit.h"
#include "trace/ddpt/rank_scanner.h"

enum {
    CHUNKS = 4,
    PER_CHUNK = 10,
    RECORDS = CHUNKS * PER_CHUNK
};

static struct record numbered(int64_t i)
{
    return (struct record){.kind = RECORD_SPAN + (int)(i % 2),
                           .time = 1700000000 * SECOND + i * (i % 3 ? 1000 : -7),
                           .field_count = 3,
                           .fields = {i, i % 2 ? INT64_MIN : INT64_MAX, -i},
                           .text = "text",
                           .text_length = i % 5};
}

static octet_vec sample_file(size_t chunk_ends[CHUNKS])
{
    octet_vec file = {0};
    struct chunk_builder chunk = {0};
    rank_header_append(&file);
    for (int i = 0; i < RECORDS; i++) {
        struct record record = numbered(i);
        chunk_add(&chunk, &record);
        if (chunk.record_count == PER_CHUNK) {
            chunk_pack(&chunk, 0, &file);
            chunk_clear(&chunk);
            chunk_ends[i / PER_CHUNK] = file.count;
        }
    }
    VEC_FREE(chunk.raw);
    return file;
}

struct outcome {
    size_t records, damaged_bytes;
    struct error error;
};

/* Checks that each record that comes back is one that was written, in order. */
static struct outcome read_back(const unsigned char *bytes, size_t size)
{
    char path[] = "/tmp/ddptrace-unit-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, bytes, size), size);
    close(file);
    struct outcome outcome = {0};
    struct rank_scanner scanner;
    bool opened = rank_scanner_open(&scanner, path, &outcome.error);
    unlink(path);
    if (!opened)
        return outcome;
    struct record record;
    for (int64_t last = -1; rank_scanner_next(&scanner, &record); outcome.records++) {
        assert_true(record.fields[0] > last);
        last = record.fields[0];
        struct record written = numbered(last);
        assert_int_equal(record.kind, written.kind);
        assert_int_equal(record.time, written.time);
        assert_memory_equal(record.fields, written.fields, sizeof record.fields);
        assert_int_equal(record.text_length, written.text_length);
    }
    outcome.damaged_bytes = scanner.damaged_bytes;
    rank_scanner_close(&scanner);
    return outcome;
}

TEST(a_file_cut_anywhere_gives_its_whole_chunks)
{
    size_t ends[CHUNKS];
    octet_vec file = sample_file(ends);
    for (size_t size = RANK_FILE_HEADER_SIZE, whole = 0; size <= file.count; size++) {
        whole += whole < CHUNKS && size == ends[whole];
        struct outcome outcome = read_back(file.items, size);
        assert_int_equal(outcome.records, whole * PER_CHUNK);
        assert_int_equal(outcome.damaged_bytes,
                         size - (whole ? ends[whole - 1] : RANK_FILE_HEADER_SIZE));
    }
    VEC_FREE(file);
}

TEST(a_wrong_byte_costs_one_chunk_and_is_noticed)
{
    size_t ends[CHUNKS];
    octet_vec file = sample_file(ends);
    for (size_t at = RANK_FILE_HEADER_SIZE; at < file.count; at++) {
        file.items[at] ^= 0x10;
        struct outcome outcome = read_back(file.items, file.count);
        assert_int_equal(outcome.records, RECORDS - PER_CHUNK);
        assert_true(outcome.damaged_bytes > 0);
        file.items[at] ^= 0x10;
    }
    VEC_FREE(file);
}

TEST(a_later_format_is_refused_by_name)
{
    size_t ends[CHUNKS];
    octet_vec file = sample_file(ends);
    file.items[RANK_FILE_MAGIC_SIZE]++;
    struct outcome outcome = read_back(file.items, file.count);
    assert_contains(outcome.error.text, "needs a newer ddptrace");
    VEC_FREE(file);
}

static char *write_limited_file(const char *stem, int64_t limit, int count)
{
    struct rank_writer writer;
    assert_true(rank_writer_open(&writer, stem, (struct disk_limit){.bytes = limit},
                                 &(struct record){RECORD_IDENTITY, .text = ""}));
    rank_writer_add(&writer, &(struct record){.kind = RECORD_NOTE});
    for (int i = 0; i < count; i++) {
        struct record record = numbered(i);
        rank_writer_add(&writer, &record);
        rank_writer_flush(&writer, record.time);
    }
    rank_writer_close(&writer, &(struct record){.kind = RECORD_END, .time = 1});
    return writer.path;
}

TEST(a_full_file_still_ends_with_an_exact_count_of_its_losses)
{
    char folder[] = "/tmp/ddptrace-unit-XXXXXX", *stem = xformat("%s/a", mkdtemp(folder));
    char *path = write_limited_file(stem, 2000, 500), *second = write_limited_file(stem, 2000, 0);
    assert_string_not_equal(path, second);

    struct rank_scanner scanner;
    struct error error;
    struct record record;
    int64_t kept = 0, lost = 0;
    int last_kind = 0;
    assert_true(rank_scanner_open(&scanner, path, &error));
    for (; rank_scanner_next(&scanner, &record); last_kind = record.kind) {
        kept += record.kind == RECORD_SPAN || record.kind == RECORD_STEP;
        lost += record.kind == RECORD_LOSS ? record.fields[LOSS_COUNT] : 0;
    }
    assert_in_range(kept, 1, 499);
    assert_int_equal(kept + lost, 500);
    assert_int_equal(last_kind, RECORD_END);
    rank_scanner_close(&scanner);
    assert_int_equal(unlink(path) | unlink(second) | rmdir(folder), 0);
    free(path);
    free(second);
    free(stem);
}

RUN_TESTS(cmocka_unit_test(a_file_cut_anywhere_gives_its_whole_chunks),
          cmocka_unit_test(a_wrong_byte_costs_one_chunk_and_is_noticed),
          cmocka_unit_test(a_later_format_is_refused_by_name),
          cmocka_unit_test(a_full_file_still_ends_with_an_exact_count_of_its_losses))
