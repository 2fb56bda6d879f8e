/* The rank file: all that its writer and its readers share. docs/rank-file.md describes it.
 * Every number here is on users' disks. Add to the lists, and never renumber. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RANK_FILE_SUFFIX ".ddpt"
#define RANK_FILE_MAGIC "\211DDPT\r\n\032"
#define RANK_FILE_MAGIC_SIZE 8
#define RANK_FILE_VERSION 1
#define RANK_FILE_HEADER_SIZE 12 /* the magic, then the version as a little-endian u32 */

/* A chunk is this header, little-endian, and then a zlib stream of whole records. */
#define CHUNK_MAGIC "DDPC"
#define CHUNK_MAGIC_SIZE 4
enum chunk_header_offset {
    CHUNK_FLAGS = 4,       /* u32 */
    CHUNK_PACKED_SIZE = 8, /* u32 */
    CHUNK_RAW_SIZE = 12,   /* u32 */
    CHUNK_TIME = 16,       /* i64: the time of the first record */
    CHUNK_CRC = 24,        /* u32: CRC-32 of the header before it, then of the zlib stream */
    CHUNK_HEADER_SIZE = 28,
};
#define CHUNK_HOLDS_DEFINITIONS 1U /* later chunks depend on this one */
/* With this flag, the bits from CHUNK_BACK_SHIFT on count the bytes back to the start of the last
 * chunk of definitions. They are 0 if that is in the file's head, and all ones if it is too far. */
#define CHUNK_POINTS_BACK 2U
#define CHUNK_BACK_SHIFT 4
#define CHUNK_MAX_SIZE (16U << 20)

enum record_kind {
    /* Definitions. */
    RECORD_IDENTITY = 1,    /* text: a JSON object */
    RECORD_GROUP = 2,       /* text: the members in group order, as "0-3,8"; empty if unknown */
    RECORD_NOTE = 3,        /* text: a sentence on what is not captured */
    RECORD_KERNEL_NAME = 4, /* text: the name as CUPTI gives it, mangled */
    RECORD_GPU = 5, /* text: the PCI address, the UUID and the model, with a space between */
    RECORD_KERNEL_SHAPE = 6,
    /* Events. */
    RECORD_ENTER = 8,
    RECORD_EXIT = 9,
    RECORD_SPAN = 10,
    RECORD_STEP = 11,
    RECORD_HEARTBEAT = 12,
    RECORD_PROBE = 13,
    RECORD_LOSS = 14,
    RECORD_END = 15,
    RECORD_DETAIL = 16,
    RECORD_STACK = 17,     /* see rank_format_stacks.h */
    RECORD_HOST = 18,      /* see rank_format_host.h */
    RECORD_EXCEPTION = 19, /* see rank_format_life.h */
    RECORD_CARRIED = 20,   /* see rank_format_parts.h */
    RECORD_HISTORY = 21,
    RECORD_WAIT = 24, /* see rank_format_p2p.h */
    /* The fields of these are in rank_format_gpu.h. */
    RECORD_NCCL_OP = 32,
    RECORD_NCCL_PLAN = 33,
    RECORD_NCCL_CHANNEL = 34,
    RECORD_KERNEL = 35,
    RECORD_NCCL_KERNEL = 36,
    RECORD_COPY = 37,
    RECORD_CUDA_CALL = 38,
    RECORD_RANGE = 39, /* text: the name of an NVTX range that begins, or of a mark */
    RECORD_KERNEL_TOTAL = 40,
    RECORD_BUSY = 41,
    RECORD_GPU_SAMPLE = 42,
    RECORD_SHAPED_KERNEL = 43,
    RECORD_FORCED_FLUSH = 44,
    RECORD_TRACING = 45,
    RECORD_GPU_IDLE = 46,
    /* Definitions again. */
    RECORD_FUNCTION = 56, /* text: its name, a line feed, and its file */
    RECORD_FRAME = 57,
    RECORD_SETUP = 60, /* see rank_format_life.h */
    RECORD_SETUP_END = 61,
    RECORD_SPAN_NAME = 62, /* text: a SPAN_NAMED's name, or what a compile was for */
    RECORD_KIND_LIMIT = 64,
};

static inline int record_is_definition(int kind)
{
    return kind < RECORD_ENTER || kind >= RECORD_FUNCTION;
}

/* The fields of each kind. A later version may append fields; readers ignore those. */
enum {
    IDENTITY_PART,   /* counts the files that this recording has filled before */
    IDENTITY_JOINED, /* how long after its start the process got its ring, and its events begin */
    IDENTITY_FIELDS
};
enum {
    GROUP_ID,
    GROUP_BACKEND,
    GROUP_SIZE,
    GROUP_ORDINAL,
    GROUP_FIELDS,
    /* NCCL does not know its members' ranks in the job, and tells these instead. */
    GROUP_HASH = GROUP_FIELDS, /* equal on all members; 0 if unknown */
    GROUP_OWN_INDEX,
    GROUP_SOURCE,
    NCCL_GROUP_FIELDS,
    /* A later part of a recording tells how far the rank has come. */
    GROUP_LAST_ENTRY = NCCL_GROUP_FIELDS, /* its time; 0 if there was none */
    GROUP_LAST_ORDER,                     /* the greatest call_order() */
    REPEATED_GROUP_FIELDS
};
enum {
    ENTER_CALL, /* unique in the file; ties the exit to its entry */
    ENTER_GROUP,
    ENTER_SEQUENCE, /* equal on all members; -1 if unknown */
    ENTER_OP,
    ENTER_BYTES, /* this rank's contribution; -1 if unknown */
    ENTER_ROOT,  /* index in the group; -1 if none */
    ENTER_FLAGS,
    ENTER_THREAD,
    ENTER_FIELDS,
    /* A send or receive with CALL_NAMES_PEER has its peer in ENTER_ROOT, and this. */
    ENTER_TAG = ENTER_FIELDS, /* -1 for any */
    P2P_ENTER_FIELDS
};
enum {
    EXIT_CALL,
    EXIT_FAILED,
    EXIT_FIELDS,
    /* A receive may learn these only when it ends. Each is -1 if it is not known. */
    EXIT_PEER = EXIT_FIELDS,
    EXIT_TAG,
    EXIT_BYTES,
    RECEIVE_EXIT_FIELDS
};
enum {
    SPAN_DURATION,
    SPAN_KIND,
    SPAN_THREAD,
    SPAN_VALUE,
    SPAN_FIELDS,
    /* A phase has these too. Each is 0 if it is not known. */
    SPAN_OFF_CPU = SPAN_FIELDS, /* how long its thread did not run */
    SPAN_INPUT_SIZE,            /* the elements of the tensors that it was given */
    PHASE_FIELDS
};
enum {
    SPAN_NAME_ID,
    SPAN_NAME_FIELDS
};
enum {
    STEP_DURATION,
    STEP_NUMBER,
    STEP_FIELDS
};
enum {
    HEARTBEAT_WALL_OFFSET, /* the wall clock minus the file's clock */
    HEARTBEAT_PHASE,       /* the span kind that the rank is inside, plus 1; 0 for none */
    HEARTBEAT_PHASE_AGE,   /* in milliseconds */
    HEARTBEAT_STATE,       /* the process's letter in /proc, such as 'T' when stopped; or 0 */
    HEARTBEAT_SPAN_NAME,   /* the id of the name, in a SPAN_NAMED */
    HEARTBEAT_WORK_AGE,    /* milliseconds since a batch or pass ended, plus 1; 0 for no new one */
    HEARTBEAT_FIELDS
};
enum {
    DETAIL_LEVEL, /* from now on */
    DETAIL_FIELDS
};
enum {
    PROBE_OFFSET, /* the file's clock minus the hub's */
    PROBE_ERROR,  /* the true offset is no further away; 0 for one and the same clock */
    PROBE_HUB,    /* random number of the launcher that answered */
    PROBE_FIELDS
};
enum {
    LOSS_COUNT,
    LOSS_REASON,
    LOSS_FIELDS
};
enum {
    END_HOW,
    END_CODE,
    END_OUT_OF_MEMORY, /* the kernel killed a process of its cgroup for that, as it died of SIGKILL
                        */
    END_FIELDS
};

enum detail {
    DETAIL_OFF,
    DETAIL_LIGHT,
    DETAIL_FULL
};

enum backend {
    BACKEND_MPI = 1,
    BACKEND_GLOO = 2,
    BACKEND_NCCL = 3
};

/* Rises from call to call in a group; -1 if unknown. A gloo call's sequence number has its tag in
 * the low bits. The high bits count the calls that were made with that tag. */
static inline int64_t call_order(int64_t backend, int64_t sequence)
{
    if (sequence < 0)
        return -1;
    return backend == BACKEND_GLOO ? (sequence & UINT32_MAX) << 31 | sequence >> 32 : sequence;
}

#define COLLECTIVE_OPS(X)                                                                          \
    X(OP_UNKNOWN, "unknown")                                                                       \
    X(OP_ALLREDUCE, "allreduce")                                                                   \
    X(OP_ALLGATHER, "allgather")                                                                   \
    X(OP_REDUCE_SCATTER, "reduce_scatter")                                                         \
    X(OP_ALLTOALL, "alltoall")                                                                     \
    X(OP_BARRIER, "barrier")                                                                       \
    X(OP_BROADCAST, "broadcast")                                                                   \
    X(OP_REDUCE, "reduce")                                                                         \
    X(OP_GATHER, "gather")                                                                         \
    X(OP_SCATTER, "scatter")                                                                       \
    X(OP_SCAN, "scan")                                                                             \
    X(OP_NEIGHBOR, "neighbor_exchange")                                                            \
    X(OP_SEND_RECV, "send_recv")

#define AS_ENUMERATOR(enumerator, name) enumerator,
#define AS_NAME(enumerator, name) name,
enum collective_op {
    COLLECTIVE_OPS(AS_ENUMERATOR) OP_COUNT
};

/* Whether, with no empty part, no member can leave before every member has entered. */
static inline int op_synchronises(enum collective_op op)
{
    return op >= OP_ALLREDUCE && op <= OP_BARRIER;
}

enum call_flag {
    CALL_SYNCHRONISES = 1,
    CALL_NONBLOCKING = 2, /* the exit is when the caller learnt of the end, which may be later */
    CALL_BLOCKS_HOST = 4, /* the thread that computes is inside the call */
    CALL_ROUGH = 8,       /* its times depend on how promptly a thread noticed them */
    /* Of OP_SEND_RECV. */
    CALL_SENDS = 16,
    CALL_RECEIVES = 32,
    CALL_NAMES_PEER = 256,     /* the call itself was seen, and not only a wait for it */
    CALL_RECORDED_FLAGS = 319, /* all of the above */
    /* Only readers set these. */
    CALL_SHARES_KERNEL = 64, /* with other peers' transfers, so its length says nothing of a link */
    CALL_END_IS_BOUND = 128, /* its end was not recorded, and lies no later */
    CALL_PEER_IS_GUESS = 512,
    CALL_PEER_WAS_READY = 1024, /* a send whose receive had been posted, so it waited for nobody */
    CALL_PEER_IS_DOUBTFUL = 2048, /* a guess that other ranks fit as well */
};

#define SPAN_KINDS(X)                                                                              \
    X(SPAN_INPUT, "data loader")                                                                   \
    X(SPAN_FORWARD, "forward")                                                                     \
    X(SPAN_BACKWARD, "backward")                                                                   \
    X(SPAN_OPTIMIZER, "optimizer")                                                                 \
    X(SPAN_GC, "garbage collection")                                                               \
    X(SPAN_BLOCKED, "blocked on communication")                                                    \
    X(SPAN_CHECKPOINT, "checkpoint")                                                               \
    X(SPAN_EVALUATION, "evaluation")                                                               \
    X(SPAN_COMPILE, "compile")                                                                     \
    X(SPAN_RECOMPILE, "recompile")                                                                 \
    X(SPAN_NAMED, "span of the script's")

/* SPAN_VALUE is the generation for SPAN_GC, and 1 for a SPAN_FORWARD that was inferred. From
 * SPAN_COMPILE on it is the id of a RECORD_SPAN_NAME, or 0. */
enum span_kind {
    SPAN_KINDS(AS_ENUMERATOR) SPAN_KIND_COUNT
};

/* The rare ones, in which a rank does not train. */
static inline int span_is_pause(int64_t kind)
{
    return kind >= SPAN_CHECKPOINT && kind <= SPAN_RECOMPILE;
}

#define LONG_SPAN 5000000 /* nanoseconds */

/* Without the blocked spans no wait could be told to be exposed. The others keep a cause. */
static inline int span_is_kept_in_light(enum span_kind kind, int64_t duration)
{
    int may_be_cause = kind == SPAN_INPUT || kind == SPAN_GC || kind == SPAN_NAMED;
    return kind == SPAN_BLOCKED || span_is_pause(kind) || (may_be_cause && duration >= LONG_SPAN);
}

enum loss_reason {
    LOSS_BUFFER_FULL,
    LOSS_WRITE_FAILED,
    LOSS_SIZE_LIMIT,
    LOSS_HOOK_FAILED,
    LOSS_CUPTI_DROPPED,
    LOSS_CUPTI_UNTIMED,
    LOSS_CLOCK_STEPPED,
    LOSS_CUPTI_UNFINISHED,
    LOSS_MESSAGE_FLOOD,
    LOSS_REASON_COUNT
};

static inline const char *loss_reason_text(enum loss_reason reason)
{
    static const char *const texts[] = {
        "the buffer was full (raise buffer_kb)",
        "the file could not be written (disk full?)",
        "the file reached max_file_mb",
        "a hook could not follow the call",
        "CUPTI dropped them",
        "CUPTI gave them a time of zero, or an impossible one",
        "the wall clock, which CUPTI uses, was stepped",
        "they were of copies that had not finished when CUPTI was flushed by force",
        ("sends and receives came too fast to keep all; collectives, and those that blocked for "
         "1 ms, were kept"),
    };
    return texts[reason];
}

enum end_how {
    END_EXITED = 1,    /* END_CODE is the status */
    END_SIGNALLED = 2, /* END_CODE is the signal */
    END_VANISHED = 3,  /* gone without calling exit(), and nobody told how */
    END_LEFT = 4,      /* still running when this file was closed */
};

#define RECORD_MAX_FIELDS 16
#define RECORD_MAX_TEXT (4U << 20)

/* A record in memory. Fields that the file lacks are 0. */
struct record {
    int kind;
    int64_t time; /* nanoseconds since 1970 on the rank's clock; the start, for a span or step */
    size_t field_count;
    int64_t fields[RECORD_MAX_FIELDS];
    const char *text; /* borrowed, not terminated */
    size_t text_length;
};

/* Within a chunk, each number is stored as its difference from the last record of its kind. */
struct record_history {
    int64_t time[RECORD_KIND_LIMIT];
    int64_t fields[RECORD_KIND_LIMIT][RECORD_MAX_FIELDS];
};
