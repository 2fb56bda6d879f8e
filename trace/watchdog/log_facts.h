/* What a job's log says about failures, line by line. Which rank and which attempt a fact is of
 * shows only once all files are read. */
#pragma once

#include "base/numbers.h"
#include "trace/summary.h"

/* A larger number is taken for damage, as a report lists each rank that is silent. */
#define MAX_LOG_RANKS (1 << 18)

/* Those up to FACT_EXIT tell of a failure. */
enum fact_kind {
    FACT_TIMEOUT,        /* a call of the writer's ran out of time */
    FACT_STATUS,         /* the group of the call that failed, and how many more were enqueued */
    FACT_PROGRESS,       /* how far the writer had come in a group, when it was asked to dump */
    FACT_REPORTED,       /* the same of the member `index`, in another rank's words */
    FACT_STUCK_WATCHDOG, /* PyTorch's heartbeat monitor gave up on the writer's watchdog */
    FACT_EXCEPTION,
    FACT_WORKER_FAILED, /* a launcher of several ranks says so of one, and ends the others */
    FACT_EXIT,          /* of `rank`, or else of `task` */
    FACT_STACK,         /* of the call that the writer has just reported */
    FACT_LEFT,          /* the writer's program has come to its end */
    FACT_CLOSED,        /* a launcher of several ranks ended the process `pid` */
    FACT_RESTART,       /* such a launcher starts its ranks again */
    FACT_SIZE, /* the job has `size` ranks; also where the rank `index` runs, if that is set */
    FACT_RANK, /* the job has such a rank, or else such a task */
    FACT_NOTE, /* `message` tells how the whole job ended */
};

/* What an exception says of its rank. */
enum exception_role {
    EXCEPTION_OWN,
    EXCEPTION_EFFECT,    /* of a signal to the job */
    EXCEPTION_TRANSPORT, /* its communication failed */
    EXCEPTION_TIMEOUT,   /* it gave up waiting for other ranks */
};

/* Numbers that a line does not give are UNKNOWN, or -1 if they are ints. */
struct log_fact {
    enum fact_kind kind;
    int file;
    size_t line;
    int64_t time;      /* to the second, in no particular year or zone */
    bool has_own_time; /* otherwise it is that of a line nearby */
    bool is_floating;  /* no later line of its file has a time */
    bool is_repeat;    /* as in what() */

    int rank;             /* in the job */
    bool rank_is_assumed; /* it is `index`, as if the group were the whole job */
    int task, local;      /* by a launcher's label; a task may be a rank, or a whole node */
    int index, size;      /* the rank in the group, and the group's size */

    uint32_t group, description; /* these, `type`, `message` and `host` are of its log's names */
    bool group_is_shared;        /* no other group has that name */
    enum collective_op op;
    unsigned direction; /* CALL_SENDS or CALL_RECEIVES */
    bool is_batch;      /* of calls, which may be sends and receives */
    int64_t sequence, waited;
    int64_t elements; /* only where all members must have as many */
    int64_t enqueued, completed;
    bool is_own_signal; /* the dump was asked for by a failure of the writer's own */

    uint32_t type, message, frame;
    enum exception_role role;
    bool is_fatal; /* the exception ended its process, as far as the log shows */

    uint32_t host;
    int64_t pid;
    int signal, exit_status; /* each is 0 if there was none */
    bool is_out_of_memory;
    bool is_first; /* the first exit that its launcher saw */
};

typedef VEC(struct log_fact) fact_vec;

struct log_file {
    fact_vec facts;
    struct stacks stacks;  /* its name 0 is empty */
    struct interval times; /* of its first and last lines that have one; or UNKNOWN */
};
DECLARE_LAYOUT(log_file);

/* The facts of all files of a run. */
struct job_log {
    VEC(struct log_file) files; /* whose facts have been moved out */
    VEC(const struct trace_source *) sources;
    fact_vec facts;
    bool ranks_are_assumed;
    bool ranks_are_ambiguous; /* they were assumed, but are of several groups */
};

struct log_fact log_fact_empty(void);
void log_file_free(struct log_file *file);
void job_log_free(struct job_log *log);

/* The index of those values in `keys`, which are added if they are new. */
#define KEY_INDEX(keys, ...)                                                                       \
    names_intern(keys, (struct text){(const char *)(int64_t[]){__VA_ARGS__},                       \
                                     sizeof((int64_t[]){__VA_ARGS__})})

static inline bool fact_is_failure(const struct log_fact *fact)
{
    return fact->kind <= FACT_EXIT;
}

static inline bool fact_is_timeout(const struct log_fact *fact)
{
    return fact->kind == FACT_TIMEOUT ||
           (fact->kind == FACT_EXCEPTION && fact->role == EXCEPTION_TIMEOUT);
}

/* When the wait began that it tells of, or else its own time. */
static inline int64_t fact_start(const struct log_fact *fact)
{
    return fact->time - max64(fact->waited, 0);
}

static inline struct text fact_text(const struct job_log *log, const struct log_fact *fact,
                                    uint32_t name)
{
    return names_get(&log->files.items[fact->file].stacks.names, name);
}

/* PyTorch gives that name to the default group. The fact may be NULL. */
static inline bool fact_is_of_group_0(const struct job_log *log, const struct log_fact *fact)
{
    return fact && text_is(fact_text(log, fact, fact->group), "0");
}

static inline const char *fact_path(const struct job_log *log, const struct log_fact *fact)
{
    return log->sources.items[fact->file]->path;
}
