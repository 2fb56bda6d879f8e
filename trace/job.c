#include "trace/job.h"

#include <ctype.h>

#include "trace/communicators.h"
#include "trace/inputs.h"
#include "trace/profiler_reader.h"
#include "trace/rank_reader.h"
#include "trace/rank_scanner.h"
#include "trace/runs.h"

static struct run *choose_run(struct job *job, const run_vec *runs, const char *wanted,
                              struct error *error)
{
    struct run *chosen = wanted ? NULL : &VEC_LAST(*runs);
    VEC_EACH (run, *runs)
        if (wanted && strcmp(run->name, wanted) == 0)
            chosen = run;
    char *others = runs_describe(runs, chosen);
    if (!chosen)
        error_set(error, "no run is named %s; the input holds %s", wanted, others);
    else if (!wanted && runs->count > 1)
        WARN(&job->warnings, "Read the newest run, %s. Choose another with --run: %s.",
             chosen->name, others);
    free(others);
    return chosen;
}

/* The number after the last "rank" in a file's name, or -1. */
static int rank_in_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    int rank = -1;
    for (const char *at = slash ? slash : path; (at = strcasestr(at, "rank"));) {
        at += strlen("rank");
        at += *at == '-' || *at == '_';
        long number = isdigit((unsigned char)*at) ? strtol(at, NULL, 10) : MAX_RANKS;
        rank = number < MAX_RANKS ? (int)number : rank;
    }
    return rank;
}

/* By each rank's own clock, as nothing relates them yet. */
static void keep_recent(struct trace_source *source, int64_t length)
{
    string_vec *parts = &source->earlier_parts;
    source->since = max64(rank_file_last_time(source->path), 0) - length;
    /* One more than is wanted, for the calls that were entered in it. */
    size_t skipped = 0;
    while (skipped + 1 < parts->count &&
           rank_file_last_time(parts->items[skipped + 1]) < source->since)
        free(parts->items[skipped++]);
    source->skips_parts =
        parts->count && rank_file_last_time(parts->items[skipped]) < source->since;
    if (skipped)
        memmove(parts->items, parts->items + skipped, (parts->count -= skipped) * sizeof(char *));
}

/* Takes over the source. */
static void read_file(struct job *job, struct trace_source source)
{
    const char *path = source.path;
    enum trace_format format = source.format;
    if (job->last && format == FORMAT_RANK_FILE)
        keep_recent(&source, job->last);
    struct digest digest;
    struct error error;
    digest_init(&digest);
    VEC_PUSH(digest.sources, source);
    bool read = format == FORMAT_RANK_FILE ? rank_file_digest(&digest, &job->warnings, &error)
                                           : profiler_digest(&digest, &job->warnings, &error);
    if (read && digest.event_count == 0)
        read = FAIL(&error, "%s: the trace holds no events", path);
    if (!read) {
        WARN(&job->warnings, "%s.", error.text);
        digest_free(&digest);
        return;
    }
    if (digest.rank < 0 && (digest.rank = rank_in_name(path)) >= 0)
        WARN(&job->warnings, "%s: the trace names no rank; took %d from the file's name.", path,
             digest.rank);
    VEC_PUSH(job->ranks, digest);
}

static int by_rank_and_start(const void *a, const void *b)
{
    const struct digest *left = a, *right = b;
    return left->rank != right->rank ? COMPARE(left->rank, right->rank)
                                     : COMPARE(left->window.start, right->window.start);
}

static bool check_one_job(const struct job *job, struct error *error)
{
    const struct digest *sized = NULL;
    VEC_EACH (digest, job->ranks) {
        const struct digest *previous = digest > job->ranks.items ? digest - 1 : NULL;
        if (digest->rank < 0)
            return FAIL(error, "%s: the trace names no rank; put \"rank<N>\" in the file's name",
                        digest_path(digest));
        if (sized && digest->world_size && digest->world_size != sized->world_size)
            return FAIL(error, "%s and %s are from different jobs: their world sizes are %d and %d",
                        digest_path(sized), digest_path(digest), sized->world_size,
                        digest->world_size);
        sized = digest->world_size ? digest : sized;
        if (previous && previous->rank == digest->rank &&
            digest->window.start < previous->window.end)
            return FAIL(error, "%s and %s both hold rank %d at the same time; give only one",
                        digest_path(previous), digest_path(digest), digest->rank);
    }
    return true;
}

static void join_windows(struct job *job)
{
    size_t kept = 0;
    VEC_EACH (digest, job->ranks) {
        job->world_size = (int)max64(job->world_size, max64(digest->world_size, digest->rank + 1));
        if (kept && job->ranks.items[kept - 1].rank == digest->rank)
            digest_append(&job->ranks.items[kept - 1], digest);
        else
            job->ranks.items[kept++] = *digest;
    }
    job->ranks.count = kept;
}

static void list_missing_ranks(struct job *job)
{
    for (int rank = 0; rank < job->world_size; rank++)
        if (job_slot(job, rank) < 0)
            VEC_PUSH(job->missing_ranks, rank);
    if (job->missing_ranks.count == 0)
        return;
    char *list = rank_list_format(job->missing_ranks.items, job->missing_ranks.count);
    WARN(&job->warnings, "No usable file for rank%s %s, of %d.", plural(job->missing_ranks.count),
         list, job->world_size);
    free(list);
}

static bool load_run(struct job *job, struct run *run, struct error *error)
{
    VEC_EACH (source, run->sources)
        read_file(job, *source);
    run->sources.count = 0;
    if (job->ranks.count == 0)
        return FAIL(error, "none of the input files can be used");
    if (job->ranks.count == 1 && job->ranks.items[0].rank < 0) {
        job->ranks.items[0].rank = 0;
        WARN(&job->warnings, "%s: the trace names no rank; it is shown as rank 0.",
             digest_path(job->ranks.items));
    }
    VEC_SORT(job->ranks, by_rank_and_start);
    if (!check_one_job(job, error))
        return false;
    join_windows(job);
    list_missing_ranks(job);
    if (run->format == FORMAT_RANK_FILE)
        communicators_resolve(job);
    else if (job->last)
        VEC_EACH (digest, job->ranks)
            digest_keep_since(digest, digest->window.end - job->last);
    job->run = run->format == FORMAT_RANK_FILE ? xstrdup(run->name) : NULL;
    return true;
}

bool job_load(struct job *job, char *const *inputs, size_t input_count, const char *run,
              int64_t last, struct error *error)
{
    string_vec files = {0};
    run_vec runs = {0};
    *job = (struct job){.last = last};
    bool loaded = inputs_expand(inputs, input_count, &files, &job->warnings, error);
    if (loaded) {
        runs_find(&files, &runs, &job->warnings);
        loaded = runs.count || FAIL(error, "none of the input files can be used");
    }
    struct run *chosen = loaded ? choose_run(job, &runs, run, error) : NULL;
    loaded = chosen && load_run(job, chosen, error);
    runs_free(&runs);
    string_vec_free(&files);
    return loaded;
}

static int compare_rank(const void *rank, const void *digest)
{
    return COMPARE(*(const int *)rank, ((const struct digest *)digest)->rank);
}

int job_slot(const struct job *job, int rank)
{
    const struct digest *found =
        bsearch(&rank, job->ranks.items, job->ranks.count, sizeof *found, compare_rank);
    return found ? (int)(found - job->ranks.items) : -1;
}

bool job_stream(const struct trace_source *source, const struct event_sink *sink,
                struct error *error)
{
    return source->format == FORMAT_RANK_FILE ? rank_file_stream(source, sink, error)
                                              : profiler_stream(source->path, sink, error);
}

void job_free(struct job *job)
{
    VEC_EACH (digest, job->ranks)
        digest_free(digest);
    VEC_FREE(job->ranks);
    VEC_FREE(job->missing_ranks);
    string_vec_free(&job->warnings);
    free(job->run);
}
