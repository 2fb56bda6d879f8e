#include "trace/load/runs.h"

#include <time.h>

#include "trace/load/copies.h"
#include "trace/load/readers.h"

static int by_recording(const struct identified_file *left, const struct identified_file *right)
{
    int order = strcmp(left->identity.launcher, right->identity.launcher);
    order = order ? order : COMPARE(left->identity.rank, right->identity.rank);
    return order ? order : COMPARE(left->identity.created, right->identity.created);
}

static int by_recording_and_part(const void *a, const void *b)
{
    const struct identified_file *left = a, *right = b;
    int order = by_recording(left, right);
    order = order ? order : COMPARE(left->identity.part, right->identity.part);
    return order ? order : strcmp(left->path, right->path);
}

/* Leaves the newest part of each recording, which then stands for them all. */
static void join_parts(identified_file_vec *files)
{
    size_t kept = 0;
    VEC_SORT(*files, by_recording_and_part);
    VEC_EACH (file, *files) {
        struct identified_file *earlier = kept ? &files->items[kept - 1] : NULL;
        if (earlier && by_recording(earlier, file) == 0 &&
            earlier->identity.part < file->identity.part) {
            file->earlier_parts = earlier->earlier_parts;
            VEC_PUSH(file->earlier_parts, xstrdup(earlier->path));
            file->size += earlier->size;
            if (earlier->identity.hub && !file->identity.hub) {
                file->identity.hub = earlier->identity.hub;
                file->identity.start = earlier->identity.start;
                file->identity.end += earlier->identity.start - earlier->identity.created;
            }
            identified_file_free(earlier);
            kept--;
        }
        files->items[kept++] = *file;
    }
    files->count = kept;
}

/* A helper that trained by itself must not split the run of the ranks that followed it. */
static bool stands_apart(const struct identified_file *file)
{
    return file->is_helper && !file->identity.is_starting;
}

static int by_job_and_start(const void *a, const void *b)
{
    const struct identified_file *left = a, *right = b;
    int order = strcmp(left->identity.job, right->identity.job);
    if (order == 0)
        order = COMPARE(stands_apart(left), stands_apart(right));
    if (order == 0)
        order = COMPARE(left->identity.world_size, right->identity.world_size);
    return order ? order : COMPARE(left->identity.start, right->identity.start);
}

/* The run that the next file of the same job may join. */
struct open_run {
    const struct identified_file *first;
    int64_t hub, end;
    bool *has_rank;
};

static bool belongs(const struct open_run *run, const struct identified_file *file)
{
    const struct file_identity *ours = &run->first->identity, *theirs = &file->identity;
    if (strcmp(ours->job, theirs->job) != 0 || ours->world_size != theirs->world_size ||
        run->has_rank[theirs->rank] || stands_apart(run->first) != stands_apart(file) ||
        (run->hub && file->identity.hub && run->hub != file->identity.hub))
        return false;
    /* Ranks of one run are alive together, which tells a restart from a late starter. */
    if ((run->first->identity.hub && file->identity.hub) ||
        strcmp(ours->launcher, theirs->launcher) == 0)
        return file->identity.start <=
               run->end + (theirs->job_is_unique ? CLOCK_TOLERANCE : SECOND / 2);
    return theirs->job_is_unique || file->identity.start <= run->end + CLOCK_TOLERANCE;
}

/* Takes over the file's earlier parts. */
static void add_source(struct run *run, const struct identified_file *file)
{
    run->match = max64(run->match, file->kind.match);
    VEC_PUSH(run->sources, (struct trace_source){xstrdup(file->path), file->kind.reader,
                                                 .size = file->size, .locality = file->locality,
                                                 .earlier_parts = file->earlier_parts});
}

static void group_into_runs(const struct identified_file *files, size_t count, run_vec *runs)
{
    struct open_run open = {0};
    int repeat = 0;
    for (const struct identified_file *file = files; file < files + count; file++) {
        const struct file_identity *identity = &file->identity;
        if (!open.first || !belongs(&open, file)) {
            bool same_job = open.first && strcmp(open.first->identity.job, identity->job) == 0;
            repeat = same_job ? repeat + 1 : 1;
            free(open.has_rank);
            open = (struct open_run){file, 0, file->identity.end,
                                     xcalloc(identity->world_size, sizeof(bool))};
            VEC_PUSH(*runs,
                     (struct run){.name = repeat > 1 ? xformat("%s.%d", identity->job, repeat)
                                                     : xstrdup(identity->job),
                                  .reader = file->kind.reader,
                                  .started = file->identity.start,
                                  .world_size = identity->world_size,
                                  .is_helper = true});
        }
        VEC_LAST(*runs).is_helper &= file->is_helper;
        open.has_rank[identity->rank] = true;
        open.hub = open.hub ? open.hub : file->identity.hub;
        open.end = max64(open.end, file->identity.end);
        add_source(&VEC_LAST(*runs), file);
    }
    free(open.has_rank);
}

static int by_preference(const void *a, const void *b)
{
    const struct run *left = a, *right = b;
    int order = COMPARE(right->is_helper, left->is_helper);
    order = order ? order : COMPARE(left->match, right->match);
    order =
        order ? order : COMPARE(reader_preference(left->reader), reader_preference(right->reader));
    return order ? order : COMPARE(left->started, right->started);
}

static void mark_helpers(struct identified_file *files, size_t count)
{
    struct names launchers = {0};
    for (size_t i = 0; i < count; i++)
        if (!files[i].identity.rank_is_assumed)
            names_intern(&launchers, text_of(files[i].identity.launcher));
    size_t with_real_ranks = names_count(&launchers);
    int64_t ranks_end = INT64_MIN;
    for (size_t i = 0; i < count; i++)
        if (files[i].identity.world_size > 1)
            ranks_end = max64(ranks_end, files[i].identity.end);
    for (size_t i = 0; i < count; i++) {
        const struct file_identity *identity = &files[i].identity;
        /* As torchrun on a node that an elastic job keeps in reserve. */
        bool stands_by =
            identity->is_starting && identity->world_size == 1 && identity->start < ranks_end;
        files[i].is_helper =
            stands_by || (identity->rank_is_assumed &&
                          names_intern(&launchers, text_of(identity->launcher)) < with_real_ranks);
    }
    names_free(&launchers);
}

/* The files are all of one reader, and there is at least one. */
static void add_runs(identified_file_vec *files, run_vec *runs, string_vec *copies)
{
    int row = files->items->kind.reader;
    if (!reader_at(row)->identify) {
        VEC_PUSH(*runs, (struct run){xstrdup(reader_at(row)->name), row, .started = UNKNOWN});
        VEC_EACH (file, *files)
            add_source(&VEC_LAST(*runs), file);
        return;
    }
    copies_drop_by_identity(files, copies);
    join_parts(files);
    mark_helpers(files->items, files->count);
    VEC_SORT(*files, by_job_and_start);
    group_into_runs(files->items, files->count, runs);
}

void runs_find(identified_file_vec *files, run_vec *runs, string_vec *copies)
{
    for (int row = 0; row < reader_count(); row++) {
        identified_file_vec own = {0};
        VEC_EACH (file, *files)
            if (file->kind.reader == row)
                VEC_PUSH(own, *file);
        if (own.count)
            add_runs(&own, runs, copies);
        identified_files_free(&own);
    }
    VEC_FREE(*files);
    VEC_SORT(*runs, by_preference);
}

static char *describe_run(const struct run *run)
{
    if (run->started == UNKNOWN)
        return xformat("%s (%zu file%s, such as %s)", run->name, run->sources.count,
                       plural(run->sources.count), run->sources.items[0].path);
    char date[32];
    struct tm parts;
    time_t seconds = run->started / SECOND;
    strftime(date, sizeof date, "%F %T UTC", gmtime_r(&seconds, &parts));
    size_t count = run->world_size ? (size_t)run->world_size : run->sources.count;
    return xformat("%s (%zu %s%s, %s)", run->name, count, run->world_size ? "rank" : "file",
                   plural(count), date);
}

char *runs_describe(const run_vec *runs, const struct run *left_out)
{
    byte_vec list = {0};
    for (size_t i = runs->count; i--;) {
        if (&runs->items[i] == left_out || runs->items[i].is_unusable)
            continue;
        char *item = describe_run(&runs->items[i]);
        bytes_add(&list, text_of(list.count ? ", " : ""));
        bytes_add(&list, text_of(item));
        free(item);
    }
    VEC_PUSH(list, 0);
    return list.items;
}

void runs_free(run_vec *runs)
{
    VEC_EACH (run, *runs) {
        free(run->name);
        VEC_EACH (source, run->sources)
            trace_source_free(source);
        VEC_FREE(run->sources);
    }
    VEC_FREE(*runs);
}
