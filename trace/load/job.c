#include "trace/load/job.h"

#include <signal.h>

#include "base/tasks/parallel.h"
#include "trace/load/lost_starts.h"
#include "trace/load/nccl_members.h"
#include "trace/load/p2p_groups.h"
#include "trace/load/rank_names.h"
#include "trace/load/readers.h"
#include "trace/load/summarize.h"

static int by_rank_and_start(const void *a, const void *b)
{
    const struct rank_summary *left = a, *right = b;
    return left->rank != right->rank ? COMPARE(left->rank, right->rank)
                                     : COMPARE(left->window.start, right->window.start);
}

/* Two nodes may each hold the same file. */
static void drop_copies(struct job *job)
{
    size_t kept = 0;
    VEC_EACH (summary, job->ranks) {
        const struct rank_summary *last = kept ? &job->ranks.items[kept - 1] : NULL;
        if (last && by_rank_and_start(last, summary) == 0 &&
            last->event_count == summary->event_count &&
            strcmp(summary_path(last), summary_path(summary)) == 0)
            summary_free(summary);
        else
            job->ranks.items[kept++] = *summary;
    }
    job->ranks.count = kept;
}

static bool check_one_job(struct job *job, struct error *error)
{
    file_origin_vec files = {0};
    VEC_EACH (summary, job->ranks)
        VEC_PUSH(files,
                 (struct file_origin){summary_path(summary), summary->rank, summary->world_size,
                                      summary->window, summary->origin});
    bool is_one = origin_check_one_job(&files, &job->warnings, error);
    VEC_FREE(files);
    return is_one;
}

static void join_window(struct job *job, struct rank_summary *summary, struct rank_summary *later)
{
    size_t stored = later->sources.items->stored;
    struct series_ids ids = summary_append(summary, later);
    if (job->store && stored)
        series_store_set_ids(job->store, stored, ids);
    else
        series_ids_free(&ids);
}

static void join_windows(struct job *job)
{
    size_t kept = 0;
    VEC_EACH (summary, job->ranks) {
        job->world_size =
            (int)max64(job->world_size, max64(summary->world_size, summary->rank + 1));
        if (kept && job->ranks.items[kept - 1].rank == summary->rank)
            join_window(job, &job->ranks.items[kept - 1], summary);
        else
            job->ranks.items[kept++] = *summary;
    }
    job->ranks.count = kept;
}

static void list_missing_ranks(struct job *job)
{
    for (int rank = 0; rank < job->world_size; rank++)
        if (job_rank_index(job, rank) < 0)
            VEC_PUSH(job->missing_ranks, rank);
    if (job->missing_ranks.count == 0 || job_provides(job, HAS_FAILURES_ONLY))
        return;
    char *list = rank_list_format(job->missing_ranks.items, job->missing_ranks.count);
    WARN(&job->warnings, "No usable file for rank%s %s, of %d.", plural(job->missing_ranks.count),
         list, job->world_size);
    free(list);
}

/* What only all files together tell of a rank's calls. */
static void complete_calls(struct job *job, size_t rank_index)
{
    if (job->nccl_members)
        nccl_members_correct(job->nccl_members, rank_index, &job->ranks.items[rank_index]);
    p2p_groups_resolve(&job->ranks.items[rank_index]);
}

bool job_assemble(struct job *job, struct error *error)
{
    if (job->ranks.count == 0)
        return FAIL(error, NO_USABLE_FILE);
    if (!rank_names_assign(job, error))
        return false;
    VEC_SORT(job->ranks, by_rank_and_start);
    drop_copies(job);
    if (!check_one_job(job, error))
        return false;
    join_windows(job);
    list_missing_ranks(job);
    if (job_provides(job, HAS_COMM_INDICES))
        job->nccl_members = nccl_members_resolve(job);
    VEC_EACH (summary, job->ranks) {
        summary->provides = job->provides;
        if (job->store)
            series_store_take(job->store, summary);
        complete_calls(job, summary - job->ranks.items);
    }
    return true;
}

void job_load_series(struct job *job, size_t rank_index, const struct series_query *query)
{
    struct rank_summary *summary = &job->ranks.items[rank_index];
    series_store_load(job->store, summary, query, summary);
    complete_calls(job, rank_index);
}

static void load_all_of_rank(void *job, size_t rank_index)
{
    job_load_series(job, rank_index, &(struct series_query){EVERY_SERIES, .span = ALL_TIME});
}

void job_load_all_series(struct job *job)
{
    parallel_for(job->threads, job->ranks.count, load_all_of_rank, job);
    series_store_free(job->store);
    job->store = NULL;
}

struct loading {
    struct job *job;
    struct summary_needs needs;
};

static void forget_summaries(void *context)
{
    struct job *job = ((struct loading *)context)->job;
    summaries_free(&job->ranks);
    series_store_free(job->store);
    job->store = NULL;
}

static bool has_crashed(const struct failure *failure)
{
    return failure->time != UNKNOWN && !failure->is_of_transport &&
           (failure->exception || failure->is_out_of_memory || failure->signal == SIGSEGV ||
            failure->signal == SIGBUS);
}

static bool read_summaries(void *context, struct run *run, run_part_vec *parts, struct error *error)
{
    const struct loading *loading = context;
    struct job *job = loading->job;
    const struct reader *reader = reader_at(run->reader);
    job->provides = reader->provides;
    if (!summarize_run(job, run, loading->needs, error) ||
        (reader->combine && job->ranks.count &&
         !reader->combine(&job->ranks, &job->provides, &job->warnings, error)))
        return false;
    VEC_EACH (summary, job->ranks)
        VEC_PUSH(*parts, (struct run_part){{summary_path(summary), summary->rank,
                                            summary->world_size, summary->window, summary->origin},
                                           summary->event_count,
                                           has_crashed(&summary->final.failure)});
    return true;
}

bool job_load(struct job *job, struct scheduler *scheduler, const struct job_request *request,
              struct error *error)
{
    *job = (struct job){scheduler, scheduler_threads(scheduler), request->inputs.names,
                        .last = request->last};
    struct run_choice choice = {
        &request->inputs, request->run,     request->wants_timeline,
        read_summaries,   forget_summaries, .context = &(struct loading){job, request->needs}};
    if (!run_choice_read(&choice, scheduler, &job->warnings, error))
        return false;
    job->is_one_of_several_runs = choice.has_others;
    job->run_option = choice.name;
    job->run = choice.reader->identify ? job->run_option : NULL;
    bool loaded = job_assemble(job, error);
    if (loaded)
        lost_starts_warn(job);
    return loaded;
}

static int compare_rank(const void *rank, const void *summary)
{
    return COMPARE(*(const int *)rank, ((const struct rank_summary *)summary)->rank);
}

int job_rank_index(const struct job *job, int rank)
{
    const struct rank_summary *found =
        bsearch(&rank, job->ranks.items, job->ranks.count, sizeof *found, compare_rank);
    return found ? (int)(found - job->ranks.items) : -1;
}

bool job_stream(const struct trace_source *source, const struct event_sink *sink,
                struct error *error)
{
    const struct reader *reader = reader_at(source->reader);
    return reader->stream ? reader->stream(source, sink, error)
                          : FAIL(error, "%s: a %s has no timeline; 'ddptrace report' reads it",
                                 source->path, reader->description);
}

int_vec job_rank_indices(const struct job *job)
{
    int_vec indices = {0};
    for (int rank_index = 0; rank_index < (int)job->ranks.count; rank_index++)
        VEC_PUSH(indices, rank_index);
    return indices;
}

void job_free(struct job *job)
{
    summaries_free(&job->ranks);
    series_store_free(job->store);
    nccl_members_free(job->nccl_members);
    VEC_FREE(job->missing_ranks);
    string_vec_free(&job->warnings);
    free(job->run_option);
}
