/* One run of a job: a summary for each rank that has a usable file. */
#pragma once

#include "trace/load/run_choice.h"
#include "trace/load/series_store.h"
#include "trace/reader.h"

struct job_request {
    struct input_request inputs;
    const char *run; /* NULL for the newest */
    int64_t last;    /* 0 for everything */
    struct summary_needs needs;
    bool wants_timeline;
};

struct job {
    struct scheduler *scheduler; /* which reads its files */
    int threads;                 /* for work on its summaries */
    string_vec inputs;           /* as the user gave them; borrowed */
    char *run_option;            /* what --run takes to read this run */
    const char *run;             /* the same if the files name their run, and otherwise NULL */
    unsigned provides;           /* enum capability */
    int64_t last;                /* how much of the run's end is wanted; 0 for all */
    bool is_one_of_several_runs;
    int world_size;
    summary_vec ranks; /* by rank; a "rank index" is an index into this */
    int_vec missing_ranks;
    string_vec warnings;
    /* Of a long run, whose summaries hold only what job_load_series last put there; or NULL. */
    struct series_store *store;
    struct nccl_members *nccl_members; /* or NULL */
};

/* Whether the input has all of these capabilities. */
static inline bool job_provides(const struct job *job, unsigned capabilities)
{
    return (job->provides & capabilities) == capabilities;
}

/* Free the job even after a failure: its warnings may explain it. */
bool job_load(struct job *job, struct scheduler *scheduler, const struct job_request *request,
              struct error *error);

/* Makes one job of the summaries in `ranks`, given `provides`. job_load ends with this. */
bool job_assemble(struct job *job, struct error *error);

/* Puts a part of a rank's stored series into its summary, which must hold none. Their times are on
 * its own clock. Several threads may do so for different ranks. */
void job_load_series(struct job *job, size_t rank_index, const struct series_query *query);

/* Puts all series into the summaries, and closes the store. */
void job_load_all_series(struct job *job);

/* The index of a rank in `ranks`, or -1 if it has no file. */
int job_rank_index(const struct job *job, int rank);

/* The second pass: sends one file's events to the sink. */
bool job_stream(const struct trace_source *source, const struct event_sink *sink,
                struct error *error);

/* All of them, ascending. The caller frees it. */
int_vec job_rank_indices(const struct job *job);

void job_free(struct job *job);
