/* A rank file gives the same summary whole, in pieces, and followed as it grows. The files are
 * those that DDPTRACE_TEST_RANK_FILES matches, or else those of tests/data. */
#include <glob.h>
#include <unistd.h>

#include "tests/unit/summary_text.h"
#include "trace/ddpt/rank_follower.h"

extern const struct reader rank_file_reader;

/* The GPU's clock is fitted to each piece by itself. */
static const struct summary_needs literal = {.is_literal = true};

struct joined {
    struct rank_summary series;
    size_t count;
};

static void join_piece(void *context, const struct rank_summary *summary,
                       struct rank_summary *piece)
{
    struct joined *joined = context;
    (void)summary;
    series_move(&joined->series, piece);
    joined->count++;
}

static string_vec read_lines(const char *path, struct joined *joined)
{
    struct summary_needs needs = literal;
    struct piece_sink sink = {join_piece, joined};
    summary_vec ranks = {0};
    string_vec warnings = {0};
    struct error error;
    needs.pieces = joined ? &sink : NULL;
    assert_true(rank_file_reader.summarize(&(struct trace_source){.path = (char *)path}, &needs,
                                           &ranks, &warnings, &error));
    if (joined) {
        series_move(ranks.items, &joined->series);
        series_sort(ranks.items);
    }
    string_vec lines = summary_lines(ranks.items, &warnings);
    summaries_free(&ranks);
    string_vec_free(&warnings);
    return lines;
}

/* Copies the file a few bytes at a time, with snapshots on the way. */
static string_vec follow_lines(const char *path)
{
    char copy[] = "/tmp/ddptrace-unit-XXXXXX", bytes[1500];
    int descriptor = mkstemp(copy);
    FILE *file = fopen(path, "r");
    struct rank_follower *follower = rank_follower_open(copy, &literal, 0);
    struct rank_summary summary;
    string_vec warnings = {0}, passing = {0};
    for (size_t round = 0, count; (count = fread(bytes, 1, 1 + round * 389 % sizeof bytes, file));
         round++) {
        assert_int_equal(write(descriptor, bytes, count), count);
        if (rank_follower_poll(follower, &warnings) == FOLLOW_GREW) {
            rank_follower_snapshot(follower, rank_follower_time(follower) - SECOND, &summary,
                                   &passing);
            summary_free(&summary);
        }
    }
    assert_int_equal(rank_follower_poll(follower, &warnings), FOLLOW_SAME);
    rank_follower_snapshot(follower, 0, &summary, &warnings);
    rank_follower_close(follower);
    string_vec lines = summary_lines(&summary, &warnings);
    summary_free(&summary);
    string_vec_free(&warnings);
    string_vec_free(&passing);
    fclose(file);
    close(descriptor);
    unlink(copy);
    return lines;
}

static glob_t find_files(void)
{
    const char *chosen = getenv("DDPTRACE_TEST_RANK_FILES");
    glob_t found;
    assert_int_equal(glob(chosen ? chosen : "tests/data/{*,*/*}/*.ddpt", GLOB_BRACE, NULL, &found),
                     0);
    return found;
}

static void count_event(void *sum, const struct trace_event *event)
{
    uint64_t hash = text_hash(event->args, text_hash(event->name, (uint64_t)event->phase));
    *(uint64_t *)sum += hash_number(hash_number(hash, event->start), event->duration);
}

static uint64_t sum_events(const char *path, const char *window_kb)
{
    uint64_t sum = 0;
    struct error error;
    setenv("DDPTRACE_WINDOW_KB", window_kb, 1);
    assert_true(rank_file_reader.stream(&(struct trace_source){.path = (char *)path},
                                        &(struct event_sink){count_event, &sum}, &error));
    return sum;
}

TEST(pieces_and_a_follower_give_the_whole_summary)
{
    glob_t files = find_files();
    size_t differences = 0, pieces = 0;
    setenv("DDPTRACE_WINDOW_KB", "16", 1);
    for (char **path = files.gl_pathv; *path; path++) {
        struct joined joined = {0};
        string_vec whole = read_lines(*path, NULL), cut = read_lines(*path, &joined);
        string_vec followed = follow_lines(*path);
        print_message("%s: %zu lines, %zu pieces\n", *path, whole.count, joined.count);
        differences += count_differences(&whole, &cut) + count_differences(&whole, &followed);
        pieces += joined.count;
        string_vec_free(&whole);
    }
    assert_int_equal(differences, 0);
    assert_true(pieces >= files.gl_pathc);
    globfree(&files);
}

TEST(a_timeline_gets_the_same_events_however_often_it_is_cut)
{
    glob_t files = find_files();
    for (char **path = files.gl_pathv; *path; path++)
        if (sum_events(*path, "16") != sum_events(*path, "16384"))
            fail_msg("%s differs", *path);
    globfree(&files);
}

RUN_TESTS(cmocka_unit_test(pieces_and_a_follower_give_the_whole_summary),
          cmocka_unit_test(a_timeline_gets_the_same_events_however_often_it_is_cut))
