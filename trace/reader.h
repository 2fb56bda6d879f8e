/* What the reader of an input format must supply. trace/load/readers.c lists the readers. */
#pragma once

#include "base/error.h"
#include "trace/op_events.h"
#include "trace/summary.h"

/* What the files of a format hold. Later code asks for these, and never for the format. */
enum capability {
    /* All members of a communicator give a collective the same sequence number. */
    HAS_EXACT_SEQUENCE = 1 << 0,
    /* Every send and receive is there, in the order in which it was issued. */
    HAS_EXACT_P2P_ORDER = 1 << 1,
    /* The clock is never stepped, as a wall clock can be. */
    HAS_MONOTONIC_CLOCK = 1 << 2,
    /* A file begins when the job does. Without this, it is a window that opens in mid-run. */
    HAS_JOB_START = 1 << 3,
    /* A file goes on until the job ends, or until now. */
    HAS_JOB_END = 1 << 4,
    /* A summary's `final` is filled in: the open calls, and where the rank stood. */
    HAS_OPEN_CALLS = 1 << 5,
    /* A summary's `event_count` is the number of events in its timeline. */
    HAS_TIMELINE_EVENT_COUNT = 1 << 6,
    /* NCCL communicators list no members, only the rank's `own_index`. Peers are indices too. */
    HAS_COMM_INDICES = 1 << 7,
    /* A file was written once, when something went wrong or on request. It says where a rank stood
     * in its calls, but not what else the rank did, and its `final.time` may be a lower bound. */
    IS_SNAPSHOT = 1 << 8,
    /* Calls have no times by which ranks could be compared. */
    LACKS_CALL_TIMES = 1 << 9,
    /* Only calls were seen. `compute` is the time between them, though work may run beside them. */
    LACKS_COMPUTE = 1 << 10,
    /* It has no sends or receives, though the job may have made some. */
    MAY_LACK_MESSAGES = 1 << 11,
    /* A rank is heard of only once something has failed, so its silence proves nothing. */
    HAS_FAILURES_ONLY = 1 << 12,
    /* The job may have more ranks than its `world_size`. */
    LACKS_WORLD_SIZE = 1 << 13,
    /* Ranks are only numbers within groups, and several processes may have the same. */
    LACKS_JOB_RANKS = 1 << 14,
};

/* Which rank of which run a file holds, and when. It is used to sort files into runs. */
struct file_identity {
    int rank, world_size; /* 0 <= rank < world_size */
    bool rank_is_assumed; /* it is the launcher's, so the process may be only a helper */
    bool is_starting;     /* it has neither joined nor begun to work */
    bool job_is_unique;   /* false if another run may have the same `job` */
    char *job;            /* equal for all ranks of a run, which is named after it */
    char *launcher;       /* equal for ranks that one launcher served; not NULL */
    int64_t part;         /* from 0, where a rank's recording is split into several files */
    int64_t created;      /* equal for all those parts */
    int64_t hub;          /* the id of the reference clock; 0 if no offset to one was measured */
    int64_t start, end;   /* on that clock if there is one, and otherwise on the rank's own */
};

static inline void file_identity_free(struct file_identity *identity)
{
    free(identity->job);
    free(identity->launcher);
}

/* Its functions may run on any thread of any process, several at a time. */
struct reader {
    const char *name;        /* also that of its run, if it has no `identify` */
    const char *description; /* for messages: "rank file (*.ddpt)" */
    unsigned provides;       /* enum capability */

    /* Files in folders are read if they have one of these suffixes, in lower case and before that
     * of a packing, or are recognized, or are logs or empty and are claimed. */
    const char *suffixes[4];
    /* A path with such a suffix means the same file on every node, though it may still grow. */
    bool has_unique_paths;
    /* Its `combine` needs no calls or other series, so those of a long run may stay on disk. */
    bool combine_ignores_series;
    /* `head` is the first 4 KiB of a file, after any unpacking. */
    bool (*recognizes)(struct text head);

    /* Adds a summary for each rank in the file, by summary_begin. The caller frees them, also after
     * a failure. */
    bool (*summarize)(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error);

    /* The rest may be NULL. */

    /* The second pass, for timelines: sends the events of a summary's source to the sink.
     * Default: the format has no timeline. */
    bool (*stream)(const struct trace_source *source, const struct event_sink *sink,
                   struct error *error);
    /* Puts in what only all files of a run together tell. It gets their summaries in the order of
     * the files, and may join, add and remove some, and change what the run `provides`. */
    bool (*combine)(summary_vec *ranks, unsigned *provides, string_vec *warnings,
                    struct error *error);
    /* Whether to give it this file, even if only to say what is wrong. It is asked once, and for a
     * file that it does not recognize only if no other reader does. Default: `recognizes`. */
    bool (*claims)(const char *path, struct text head);
    /* Whether a job itself wrote a recognized file. No output may replace such a one.
     * Default: true. */
    bool (*is_original)(struct text head);
    /* The caller frees the strings. Default: all the files of this format are one run. */
    bool (*identify)(const char *path, struct file_identity *identity, struct error *error);
    /* For --last: narrows a source so that only its last `length` is read.
     * Default: all is read, and the summaries are cut afterwards. */
    void (*keep_recent)(struct trace_source *source, int64_t length);
    /* For operator tables. Default: the steps, kernels and collectives that `stream` gives. */
    bool (*read_ops)(const struct trace_source *source, struct op_events *events,
                     string_vec *warnings, struct error *error);
};
