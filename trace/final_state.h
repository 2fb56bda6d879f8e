/* A rank's state at the end of its file, by which hangs are judged. See HAS_OPEN_CALLS. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "trace/format/rank_format.h"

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
};

/* Times are UNKNOWN where there was no such thing. */
struct final_state {
    int64_t time; /* of the end, or else of the last record */
    bool has_end, exited_cleanly, is_running;
    bool lacks_start;         /* the oldest parts of the recording were not read */
    int64_t last_loss;        /* of records */
    int64_t last_pause;       /* when recording was last off */
    int64_t earlier_progress; /* the last end of anything left out, by --last or by sampling */
    bool gpu_may_wait;        /* in an operation of NCCL's that was not seen to finish */

    int phase; /* the enum span_kind that it is inside, or -1 */
    int64_t phase_start;
    char process_state; /* as in ps, or 0 */
    char *range;        /* the innermost NVTX range that is open, or NULL */
    char *stuck_kernel; /* the first that a forced flush found unfinished, unless NCCL's; or NULL */
    VEC(struct open_call) open_calls;
};
