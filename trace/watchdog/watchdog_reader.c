/* Job logs. docs/logs.md says what they can tell. */
#include "base/tasks/pack.h"
#include "trace/reader.h"
#include "trace/watchdog/attempts.h"
#include "trace/watchdog/log_ranks.h"
#include "trace/watchdog/log_scan.h"
#include "trace/watchdog/writers.h"

/* Most logs begin with something else, and are found by `claims`. */
static bool recognizes(struct text head)
{
    return text_has(head, "ProcessGroupNCCL.cpp:") && text_has(head, "WorkNCCL(SeqNum=");
}

static bool claims(const char *path, struct text head)
{
    bool is_utf16 = text_starts(head, "\xff\xfe") || text_starts(head, "\xfe\xff");
    /* A log that several nodes append to can have holes, but not at its very start. */
    return head.length && (is_utf16 || !memchr(head.bytes, 0, min64((int64_t)head.length, 64))) &&
           log_scan_finds_failure(path);
}

/* The one summary of a file only carries its facts to `combine`. */
static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error)
{
    struct log_file file;
    bool is_read = log_scan_file(source->path, &file, warnings, error);
    if (is_read) {
        struct rank_summary *summary = summary_begin(ranks, source, needs);
        summary->event_count = 1;
        PACK(&(struct pack){.out = &summary->uncombined}, log_file, &file);
    }
    log_file_free(&file);
    return is_read;
}

static int by_path(const void *a, const void *b)
{
    return strverscmp(summary_path(a), summary_path(b));
}

static struct job_log unpack_files(summary_vec *files)
{
    struct job_log log = {0};
    VEC_SORT(*files, by_path);
    VEC_EACH (summary, *files) {
        struct log_file file = {0};
        PACK(&(struct pack){.in = text_in(&summary->uncombined)}, log_file, &file);
        VEC_FREE(summary->uncombined);
        VEC_EACH (fact, file.facts) {
            fact->file = (int)log.files.count;
            VEC_PUSH(log.facts, *fact);
        }
        VEC_FREE(file.facts);
        VEC_PUSH(log.files, file);
        VEC_PUSH(log.sources, summary->sources.items);
    }
    return log;
}

static bool combine(summary_vec *ranks, unsigned *provides, string_vec *warnings,
                    struct error *error)
{
    summary_vec files = *ranks;
    *ranks = (summary_vec){0};
    struct job_log log = unpack_files(&files);
    attempts_order(&log, warnings);
    writers_find(&log);
    attempts_keep_last(&log, warnings);
    writers_settle(&log);
    struct log_ranks gathered = log_ranks_gather(&log);
    log_summaries_make(&log, &gathered, ranks, warnings);
    *provides |= (gathered.world_size_is_known ? 0 : LACKS_WORLD_SIZE) |
                 (log.ranks_are_ambiguous ? LACKS_JOB_RANKS : 0);
    if (log.ranks_are_assumed && !log.ranks_are_ambiguous)
        WARN(
            warnings,
            "The log numbers ranks within their group, as PyTorch 2.1 does. They are taken for the "
            "job's ranks, which they are unless a subgroup failed.");
    if (ranks->count == 0)
        error_set(error,
                  "%s: the log does not say which rank any failure is of. Label its lines next "
                  "time, with srun --label, mpirun --tag-output or torchrun --tee 3",
                  summary_path(files.items));
    log_ranks_free(&gathered);
    job_log_free(&log);
    summaries_free(&files);
    return ranks->count > 0;
}

const struct reader watchdog_reader = {
    .name = "log",
    .description = "log of a failed job",
    .provides =
        HAS_OPEN_CALLS | HAS_EXACT_SEQUENCE | IS_SNAPSHOT | LACKS_CALL_TIMES | HAS_FAILURES_ONLY,
    .recognizes = recognizes,
    .summarize = summarize,
    .combine = combine,
    .claims = claims,
};
