/* A rank's state at the end of its file, by which hangs are judged. See HAS_OPEN_CALLS. */
#pragma once

#include <stdbool.h>

#include "base/tasks/layout.h"
#include "trace/format/rank_format_life.h"

/* How far a call is known to have come. */
enum call_progress {
    PROGRESS_ENQUEUED,   /* for the GPU; it may have finished unseen */
    PROGRESS_UNFINISHED, /* but no start was seen */
    PROGRESS_STARTED,
    PROGRESS_FINISHED,
};

struct open_call {
    size_t group;
    int64_t sequence, bytes; /* as in struct call */
    int64_t order;           /* rises from call to call, alike on all members; or UNKNOWN */
    int64_t entered;
    int64_t failed_at; /* when it returned an error, as at a timeout; or UNKNOWN */
    int64_t root;      /* -1 if none */
    enum collective_op op;
    enum call_progress progress;
    bool by_channels; /* NCCL's channels tell its progress, not CUPTI */
    bool blocks;      /* a thread of the rank is inside it */
    /* Of OP_SEND_RECV. */
    unsigned flags; /* CALL_SENDS or CALL_RECEIVES; with CALL_NAMES_PEER, `peer` and `tag` are set.
  In a snapshot, any call has CALL_NONBLOCKING if a later one has finished. */
    int peer;       /* a rank of the job; -1 for any, or if it is not known */
    int64_t tag;    /* -1 for any */
    bool in_graph;  /* a replay of a CUDA graph runs it */
    uint32_t frame; /* in a snapshot: the stack that made it, or NO_FRAME */
    int64_t elements; /* where a log gives their count in place of `bytes`; or 0 */
    bool is_recent;   /* in a snapshot: it is known to have been open for only a usual wait */
};

/* A call that brings ranks together, and that has not returned or has failed. */
struct open_setup {
    enum setup_kind kind;
    int64_t entered, failed_at;
    int64_t id;      /* equal on all ranks that take part in this one call */
    int size;        /* how many must; 0 if unknown */
    int_vec members; /* ascending; empty if they are all ranks of the job, or unknown */
};

/* Part of the reader's warning of a failure, which a report of the crash need not repeat. */
#define ENDED_BADLY_WARNING "did not end normally"

/* How a rank ended, if not well. */
struct failure {
    int64_t time;            /* of the exception, or else of the end; UNKNOWN if it did not fail */
    int signal, exit_status; /* each is 0 if there was none, or it is not known */
    bool is_out_of_memory;   /* the kernel's out-of-memory killer ended it */
    char *exception, *message; /* printable; NULL if there was no uncaught exception */
    uint32_t traceback;        /* a stack in the summary's `stacks`, or NO_FRAME */
    bool is_of_transport;      /* its reader takes it for a failure of communication */
};

/* Times are UNKNOWN where there was no such thing. */
struct final_state {
    int64_t time; /* of the end, or else of the last record */
    bool has_end, exited_cleanly, is_running;
    bool lacks_start;         /* the oldest parts of the recording were not read */
    int64_t last_loss;        /* of records */
    int64_t last_pause;       /* when recording was last off */
    int64_t earlier_progress; /* the last end of anything left out, by --last or by sampling */
    bool was_moving;          /* a snapshot shows that calls were still finishing at `time` */
    bool states_lag;          /* a snapshot may show as open what had just finished */
    int64_t timeout;          /* a snapshot's longest limit on a call; 0 if unknown */
    bool gpu_may_wait;        /* in an operation of NCCL's that was not seen to finish */

    int phase; /* the enum span_kind that it is inside, or -1 */
    int64_t phase_start;
    char process_state; /* as in ps, or 0 */
    char
        *range; /* the name of that SPAN_NAMED, or else of the innermost open NVTX range; or NULL */
    char *stuck_kernel; /* the first that a forced flush found unfinished, unless NCCL's; or NULL */
    VEC(struct open_call) open_calls;
    int64_vec work_ends; /* of some batches and passes, as heartbeats tell them at any detail */

    int64_t pid;       /* 0 if unknown */
    int64_t started;   /* its file, which may be long before its window */
    bool never_joined; /* it was started as a rank, but has not come through SETUP_JOIN */
    int64_vec setups;  /* the ids of all that it has entered, ascending */
    struct open_setup setup;
    struct failure failure;
};

DECLARE_LAYOUT(final_state);

struct final_state final_state_empty(void);

/* Whether the rank has come to that call, which may be another rank's. */
bool final_state_has_entered(const struct final_state *final, const struct open_setup *setup);

void final_state_move_times(struct final_state *final,
                            int64_t (*move)(const void *context, int64_t time),
                            const void *context);
void final_state_free(struct final_state *final);
