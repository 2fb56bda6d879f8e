/* Reads the rank files that `ddptrace record` writes. */
#include "trace/ddpt/rank_identity.h"
#include "trace/ddpt/rank_reading.h"
#include "trace/ddpt/rank_scanner.h"
#include "trace/reader.h"

static void read_records(struct rank_reading *reading, struct rank_scanner *scanner,
                         const char *path)
{
    size_t damage_seen = 0;
    for (struct record record; rank_scanner_next(scanner, &record);) {
        if (scanner->damaged_bytes > damage_seen)
            rank_reading_lose(reading, record.time);
        damage_seen = scanner->damaged_bytes;
        rank_reading_take(reading, &record);
    }
    if (scanner->damaged_bytes)
        WARN(reading->warnings, "%s: skipped %zu bytes that are cut off or corrupt.", path,
             scanner->damaged_bytes);
    if (scanner->input.fault[0])
        WARN(reading->warnings, "%s: reading stopped early: %s.", path, scanner->input.fault);
}

static bool read_part(struct rank_reading *reading, const char *path,
                      enum process_liveness *liveness, struct error *error)
{
    struct rank_scanner scanner;
    struct record record;
    if (!rank_scanner_open(&scanner, path, error))
        return false;
    bool is_first = reading->summary->rank < 0;
    bool identified =
        rank_scanner_next(&scanner, &record) && rank_reading_take_part(reading, &record, path);
    /* Asked first, since a rank that ends meanwhile has not been killed. */
    if (identified && is_first)
        *liveness = process_liveness(reading->process);
    if (identified)
        read_records(reading, &scanner, path);
    rank_scanner_close(&scanner);
    return identified || FAIL(error, "%s: the record that names the rank is cut or corrupt", path);
}

static bool read_source(struct rank_summary *summary, const struct event_sink *timeline,
                        string_vec *warnings, struct error *error)
{
    const struct trace_source *source = summary->sources.items;
    enum process_liveness liveness = PROCESS_ELSEWHERE;
    struct rank_reading reading;
    rank_reading_begin(&reading, summary, timeline, warnings);
    size_t part_count = source->earlier_parts.count + 1;
    for (size_t i = 0; i < part_count; i++) {
        /* The recorder may have deleted one by now. */
        const char *path = i + 1 < part_count ? source->earlier_parts.items[i] : source->path;
        if (!read_part(&reading, path, &liveness, error) &&
            (i + 1 < part_count || summary->rank >= 0))
            WARN(warnings, "%s.", error->text);
    }
    if (summary->rank >= 0)
        rank_reading_finish(&reading, summary, source->path, liveness, warnings);
    rank_reading_free(&reading);
    return summary->rank >= 0;
}

static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error)
{
    return read_source(summary_begin(ranks, source, needs), NULL, warnings, error);
}

static bool stream(const struct trace_source *source, const struct event_sink *sink,
                   struct error *error)
{
    struct rank_summary scratch;
    string_vec repeated_warnings = {0};
    summary_init(&scratch);
    VEC_PUSH(scratch.sources, *source);
    bool read = read_source(&scratch, sink, &repeated_warnings, error);
    scratch.sources.count = 0; /* only borrowed */
    summary_free(&scratch);
    string_vec_free(&repeated_warnings);
    return read;
}

/* By each rank's own clock, as the clocks are not aligned yet. */
static void keep_recent(struct trace_source *source, int64_t length)
{
    string_vec *parts = &source->earlier_parts;
    source->since = max64(rank_scanner_last_time(source->path), 0) - length;
    /* One more part than is wanted is kept, for the calls that were entered in it. */
    size_t skipped = 0;
    while (skipped + 1 < parts->count &&
           rank_scanner_last_time(parts->items[skipped + 1]) < source->since)
        free(parts->items[skipped++]);
    source->skips_parts =
        parts->count && rank_scanner_last_time(parts->items[skipped]) < source->since;
    if (skipped)
        memmove(parts->items, parts->items + skipped, (parts->count -= skipped) * sizeof(char *));
}

static bool recognizes(struct text head)
{
    return text_starts(head, RANK_FILE_MAGIC);
}

const struct reader rank_file_reader = {
    .name = "ddpt",
    .description = "rank file (*" RANK_FILE_SUFFIX ")",
    .provides = HAS_EXACT_SEQUENCE | HAS_EXACT_P2P_ORDER | HAS_MONOTONIC_CLOCK | HAS_JOB_START |
                HAS_JOB_END | HAS_OPEN_CALLS | HAS_COMM_INDICES,
    .suffixes = {RANK_FILE_SUFFIX},
    .has_unique_paths = true,
    .recognizes = recognizes,
    .summarize = summarize,
    .stream = stream,
    .identify = rank_identity_read,
    .keep_recent = keep_recent,
};
