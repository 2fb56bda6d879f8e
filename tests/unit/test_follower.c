/* The follower gives each record once, whatever befalls its files between two polls. Each chunk
 * here holds ten steps, so the steps of a snapshot tell which chunks were read. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "trace/ddpt/part_names.h"
#include "trace/ddpt/rank_follower.h"
#include "trace/format/rank_codec.h"

#define EPOCH (1700000000 * SECOND)
#define STEP_TIME (100 * MILLISECOND)
#define STEPS_IN_CHUNK INT64_C(10)

struct trial {
    char folder[32], *stem;
    struct rank_follower *follower;
    string_vec warnings;
    octet_vec bytes; /* of the newest part, when it is whole */
    size_t written;
    int64_t part, steps;
};

static void pack(struct trial *trial, struct chunk_builder *chunk, uint32_t flags)
{
    chunk_pack(chunk, flags, &trial->bytes);
    VEC_FREE(chunk->raw);
}

static void start_part(struct trial *trial, int64_t part, const char *job)
{
    char *identity =
        xformat("{\"rank\":0,\"world_size\":1,\"job\":\"%s\",\"launcher\":\"%s\"}", job, job);
    struct chunk_builder chunk = {0};
    trial->part = part;
    trial->bytes.count = trial->written = 0;
    rank_header_append(&trial->bytes);
    chunk_add(&chunk,
              &(struct record){RECORD_IDENTITY, EPOCH, 1, {part}, identity, strlen(identity)});
    pack(trial, &chunk, CHUNK_HOLDS_DEFINITIONS);
    free(identity);
}

/* Returns where the first of them starts. */
static size_t add_chunks(struct trial *trial, int count)
{
    size_t start = trial->bytes.count;
    while (count--) {
        struct chunk_builder chunk = {0};
        for (int i = 0; i < STEPS_IN_CHUNK; i++, trial->steps++)
            chunk_add(&chunk,
                      &(struct record){RECORD_STEP, EPOCH + trial->steps * STEP_TIME, 2,
                                       .fields = {STEP_TIME - trial->steps % 997, trial->steps}});
        pack(trial, &chunk, CHUNK_POINTS_BACK);
    }
    return start;
}

/* Writes from `written` up to there. */
static void write_until(struct trial *trial, size_t end)
{
    char *path = part_names_path(trial->stem, trial->part);
    int file = open(path, O_WRONLY | O_CREAT, 0666);
    size_t count = end - trial->written;
    assert_int_equal(
        pwrite(file, trial->bytes.items + trial->written, count, (off_t)trial->written), count);
    trial->written = end;
    close(file);
    free(path);
}

static void write_all(struct trial *trial)
{
    write_until(trial, trial->bytes.count);
}

static void delete_part(const struct trial *trial, int64_t part)
{
    char *path = part_names_path(trial->stem, part);
    assert_int_equal(unlink(path), 0);
    free(path);
}

static void begin(struct trial *trial, int64_t recent)
{
    *trial = (struct trial){.folder = "/tmp/ddptrace-unit-XXXXXX"};
    trial->stem = xformat("%s/rank0", mkdtemp(trial->folder));
    char *path = part_names_path(trial->stem, 0);
    trial->follower = rank_follower_open(path, &(struct summary_needs){0}, recent);
    start_part(trial, 0, "first");
    free(path);
}

static enum follow_result poll_once(struct trial *trial)
{
    return rank_follower_poll(trial->follower, &trial->warnings);
}

/* The steps that it has are those from `first` on, but for `lost` of them. */
static void assert_steps(struct trial *trial, int64_t first, int64_t lost)
{
    struct rank_summary summary;
    string_vec ignored = {0};
    rank_follower_snapshot(trial->follower, 0, &summary, &ignored);
    assert_int_equal(summary.steps.count, trial->steps - first - lost);
    assert_int_equal(summary.steps.items->number, first);
    assert_int_equal(VEC_LAST(summary.steps).number, trial->steps - 1);
    for (size_t i = 1; i < summary.steps.count; i++)
        assert_true(summary.steps.items[i].number > summary.steps.items[i - 1].number);
    summary_free(&summary);
    string_vec_free(&ignored);
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
    return remove(path);
}

/* It must have given that one warning, or with NULL none. */
static void end(struct trial *trial, const char *warning)
{
    assert_int_equal(trial->warnings.count, warning != NULL);
    if (warning)
        assert_contains(trial->warnings.items[0], warning);
    rank_follower_close(trial->follower);
    nftw(trial->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    string_vec_free(&trial->warnings);
    VEC_FREE(trial->bytes);
    free(trial->stem);
}

static int64_t bytes_read(void)
{
    char line[64] = "";
    FILE *file = fopen("/proc/self/io", "r");
    bool is_known = file && fgets(line, sizeof line, file);
    if (file)
        fclose(file);
    if (!is_known)
        skip();
    return strtoll(line + strlen("rchar: "), NULL, 10);
}

TEST(any_mix_of_half_chunks_copies_and_new_parts_gives_each_step_once)
{
    for (unsigned short seed = 0; seed < 50; seed++) {
        unsigned short dice[3] = {0, seed, seed};
        struct trial trial;
        begin(&trial, 0);
        for (int round = 0; round < 40; round++) {
            add_chunks(&trial, (int)(nrand48(dice) % 3));
            long fate = nrand48(dice) % 8;
            if (fate == 0) {
                write_all(&trial);
                start_part(&trial, trial.part + 1, "first");
            } else if (fate == 1 && trial.written) {
                /* A copy takes its place, and may be shorter for a while. */
                delete_part(&trial, trial.part);
                trial.written = 0;
            }
            write_until(&trial, trial.written + (size_t)nrand48(dice) %
                                                    (trial.bytes.count - trial.written + 1));
            if (nrand48(dice) % 4)
                assert_in_range(poll_once(&trial), FOLLOW_SAME, FOLLOW_GREW);
        }
        add_chunks(&trial, 1);
        write_all(&trial);
        poll_once(&trial);
        poll_once(&trial);
        assert_steps(&trial, 0, 0);
        end(&trial, NULL);
    }
}

TEST(each_byte_is_read_once)
{
    int64_t before = bytes_read();
    struct trial trial;
    begin(&trial, 60 * SECOND);
    for (int round = 0; round < 200; round++) {
        write_all(&trial);
        assert_int_equal(poll_once(&trial), FOLLOW_GREW);
        assert_int_equal(poll_once(&trial), FOLLOW_SAME);
        add_chunks(&trial, round < 199 ? 3 : 0);
    }
    /* The head is looked at twice, and /proc counts what was read of itself. */
    assert_in_range(bytes_read() - before, trial.written, trial.written + 500);
    assert_steps(&trial, 0, 0);
    end(&trial, NULL);
}

TEST(a_late_start_reads_only_the_end)
{
    int64_t before = bytes_read();
    struct trial trial;
    begin(&trial, 5 * SECOND);
    add_chunks(&trial, 20000);
    write_all(&trial);
    assert_int_equal(poll_once(&trial), FOLLOW_GREW);
    assert_in_range(bytes_read() - before, 1, trial.written / 10);
    assert_int_equal(rank_follower_time(trial.follower), EPOCH + (trial.steps - 1) * STEP_TIME);
    end(&trial, NULL);
}

TEST(a_wrong_byte_costs_its_chunk_once_another_follows)
{
    for (size_t at = 0; at < 50; at++) {
        struct trial trial;
        begin(&trial, 0);
        add_chunks(&trial, 1);
        size_t start = add_chunks(&trial, 1);
        trial.bytes.items[start + at] ^= 0x40;
        write_all(&trial);
        poll_once(&trial);
        assert_int_equal(trial.warnings.count, 0);
        add_chunks(&trial, 1);
        write_all(&trial);
        assert_int_equal(poll_once(&trial), FOLLOW_GREW);
        assert_steps(&trial, 0, STEPS_IN_CHUNK);
        end(&trial, "cut off or corrupt");
    }
}

/* As a client of NFS may see. */
TEST(a_hole_is_waited_for_but_not_for_ever)
{
    for (int fills = 0; fills < 2; fills++) {
        struct trial trial;
        begin(&trial, 0);
        add_chunks(&trial, 1);
        write_all(&trial);
        size_t hole = add_chunks(&trial, 1);
        trial.written = add_chunks(&trial, 1);
        write_all(&trial);
        for (int i = 0; i < 10; i++) {
            trial.written = hole;
            if (fills && i == 3)
                write_all(&trial);
            poll_once(&trial);
        }
        assert_steps(&trial, 0, fills ? 0 : STEPS_IN_CHUNK);
        end(&trial, fills ? NULL : "cut off or corrupt");
    }
}

TEST(another_recording_under_the_same_name_starts_afresh)
{
    for (int chunks = 1; chunks < 6; chunks++) {
        struct trial trial;
        begin(&trial, 0);
        add_chunks(&trial, 3);
        write_all(&trial);
        poll_once(&trial);
        int64_t first = trial.steps;
        delete_part(&trial, 0);
        assert_int_equal(poll_once(&trial), FOLLOW_GONE);
        start_part(&trial, 0, "other");
        add_chunks(&trial, chunks);
        write_all(&trial);
        assert_int_equal(poll_once(&trial), FOLLOW_GREW);
        assert_string_equal(rank_follower_identity(trial.follower)->job, "other");
        assert_steps(&trial, first, 0);
        end(&trial, NULL);
    }
}

TEST(parts_that_are_deleted_unread_are_told_of)
{
    for (int64_t next = 1; next < 4; next++) {
        struct trial trial;
        begin(&trial, 0);
        add_chunks(&trial, 1);
        write_all(&trial);
        poll_once(&trial);
        delete_part(&trial, 0);
        assert_int_equal(poll_once(&trial), FOLLOW_GONE);
        int64_t first = trial.steps += 50;
        start_part(&trial, next, "first");
        add_chunks(&trial, 2);
        write_all(&trial);
        for (int i = 0; i < 20; i++)
            poll_once(&trial);
        assert_steps(&trial, first, 0);
        end(&trial, "deleted before it was read to its end");
    }
}

RUN_TESTS(cmocka_unit_test(any_mix_of_half_chunks_copies_and_new_parts_gives_each_step_once),
          cmocka_unit_test(each_byte_is_read_once),
          cmocka_unit_test(a_late_start_reads_only_the_end),
          cmocka_unit_test(a_wrong_byte_costs_its_chunk_once_another_follows),
          cmocka_unit_test(a_hole_is_waited_for_but_not_for_ever),
          cmocka_unit_test(another_recording_under_the_same_name_starts_afresh),
          cmocka_unit_test(parts_that_are_deleted_unread_are_told_of))
