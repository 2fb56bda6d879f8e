/* The fields of the rank file's records from CUPTI, NCCL, NVTX and NVML.
 * Every number here is on users' disks. Add to the lists, and never renumber. */
#pragma once

#include "trace/format/rank_format.h"

enum {
    KERNEL_NAME_ID,
    KERNEL_NAME_FIELDS
};
enum {
    GPU_DEVICE, /* CUDA's ordinal in the process */
    GPU_FIELDS
};

/* One collective, send or receive, as it is enqueued. */
enum {
    NCCL_OP_ID,   /* unique in the file */
    NCCL_OP_PLAN, /* operations of one plan are fused into its kernel */
    NCCL_OP_GROUP,
    NCCL_OP_SEQUENCE, /* among the communicator's collectives; -1 if not counted */
    NCCL_OP_NUMBER,   /* NCCL's own, by function; -1 if unknown */
    NCCL_OP_COUNT,    /* of elements; in a reduce-scatter or all-to-all, of each member's share */
    NCCL_OP_FUNCTION,
    NCCL_OP_PEER, /* or the root: an index in the group; -1 if none */
    NCCL_OP_TYPE,
    NCCL_OP_ALGORITHM,
    NCCL_OP_PROTOCOL,
    NCCL_OP_FLAGS,
    NCCL_OP_FIELDS
};

enum nccl_op_flag {
    NCCL_OP_IN_GRAPH = 1,
    NCCL_OP_REPEATS = 2, /* NCCL gave this number before, which only graphs bring about */
};

/* NCCL has launched the kernel for some operations, between `lead` ago and the record's time. */
enum {
    NCCL_PLAN_ID,
    NCCL_PLAN_LEAD,
    NCCL_PLAN_THREAD,
    NCCL_PLAN_FLAGS,
    NCCL_PLAN_FIELDS
};

enum nccl_plan_flag {
    NCCL_PLAN_WHOLE_CALL = 1, /* every NCCL kernel of that time is the plan's, not just the last */
    NCCL_PLAN_DEFERRED = 2,   /* a thread of NCCL's will launch it, perhaps later */
    NCCL_PLAN_FAILED = 4,
    /* NCCL reported the call but not its kernel, which may be another plan's, or still to come. */
    NCCL_PLAN_UNREPORTED = 8,
    /* Its id differs only in the last bits from those of the call's other plans for that group. */
    NCCL_PLAN_OF_CALL = 16,
};
#define NCCL_PLAN_INDEX_BITS 8

/* NCCL's proxy has seen a channel start or end its part of an operation. */
enum {
    NCCL_CHANNEL_OP,
    NCCL_CHANNEL_ENDS,
    NCCL_CHANNEL_GPU_TIME, /* on the GPU's own clock; 0 if unknown */
    NCCL_CHANNEL_FIELDS
};

/* Of RECORD_KERNEL, and of RECORD_NCCL_KERNEL, which is any kernel that communicates. */
enum {
    KERNEL_DURATION, /* or one of the negative values below */
    KERNEL_CORRELATION,
    KERNEL_NAME,
    KERNEL_DEVICE,
    KERNEL_STREAM,
    KERNEL_GRID,                     /* x, y and z */
    KERNEL_BLOCK = KERNEL_GRID + 3,  /* x, y and z */
    KERNEL_GRAPH = KERNEL_BLOCK + 3, /* 0 outside CUDA graphs */
    KERNEL_FIELDS,
    NCCL_KERNEL_LAUNCH_THREAD = KERNEL_FIELDS, /* 0 if the launch call was not seen */
    NCCL_KERNEL_LAUNCH_LEAD,                   /* the record's time minus that call's start */
    NCCL_KERNEL_FIELDS
};

/* Most kernels are written short. The shape is defined once: its id, then a kernel's fields from
 * KERNEL_NAME on. */
enum {
    SHAPED_KERNEL_SHAPE = KERNEL_NAME,
    SHAPED_KERNEL_FIELDS
};
#define KERNEL_SHAPE_LENGTH (KERNEL_FIELDS - KERNEL_NAME)

/* A forced flush made CUPTI hand over the record of a kernel that had not finished. */
enum {
    KERNEL_RUNNING = -1, /* since the record's time */
    KERNEL_PENDING = -2, /* at the record's time; whether it had started is not known */
};

enum {
    FORCED_FLUSH_QUIET, /* for how long no kernel had finished */
    FORCED_FLUSH_FIELDS
};
/* After less, the GPU was merely busy, and what had not finished shows no hang. */
#define SHORTEST_STALL_NS 1000000000

/* RECORD_GPU_IDLE has no fields. For a second CUPTI has been on, and held no record. */

/* CUPTI's tracing is switched. It is on until the first of these. */
enum {
    TRACING_IS_ON,
    TRACING_PAUSE, /* how long it had been off, since the record of that may be gone */
    TRACING_FIELDS
};

enum {
    COPY_DURATION,
    COPY_CORRELATION,
    COPY_KIND,
    COPY_DEVICE,
    COPY_STREAM,
    COPY_BYTES,
    COPY_FIELDS
};
enum {
    CUDA_CALL_DURATION,
    CUDA_CALL_CORRELATION, /* equal to that of the kernels that it launched */
    CUDA_CALL_FUNCTION,
    CUDA_CALL_THREAD,
    CUDA_CALL_FIELDS
};
enum {
    RANGE_EDGE,
    RANGE_ID, /* ties an end to its beginning: within the thread if negative */
    RANGE_THREAD,
    RANGE_FIELDS
};

enum range_edge {
    RANGE_BEGINS,
    RANGE_ENDS,
    RANGE_MARK
};

/* Light detail has these two in place of kernels and copies. A step may have several totals for
 * one name, which add up. */
enum {
    TOTAL_DURATION,
    TOTAL_COUNT,
    TOTAL_NAME,
    TOTAL_STEP,
    TOTAL_OF_COPIES,
    TOTAL_FIELDS
};
enum {
    BUSY_DURATION,
    BUSY_FIELDS
};

/* Each is -1 if NVML does not give it. */
enum {
    GPU_SAMPLE_DEVICE,
    GPU_SAMPLE_SM_MHZ,
    GPU_SAMPLE_CELSIUS,
    GPU_SAMPLE_THROTTLE, /* NVML's bits */
    GPU_SAMPLE_FIELDS
};

#define THROTTLE_REASONS(X)                                                                        \
    X(0x02, "set clocks")                                                                          \
    X(0x04, "power cap")                                                                           \
    X(0x08, "hardware slowdown")                                                                   \
    X(0x10, "sync boost")                                                                          \
    X(0x20, "thermal (software)")                                                                  \
    X(0x40, "thermal (hardware)")                                                                  \
    X(0x80, "power brake")

/* How the collector learnt of a communicator. */
enum nccl_source {
    NCCL_FROM_CALLS = 1, /* 3 and above: the plugin, with that version of NCCL's interface */
};

/* NCCL's name for each, and the operation that it is. */
#define NCCL_FUNCTIONS(X)                                                                          \
    X(NCCL_OTHER, "unknown", OP_UNKNOWN)                                                           \
    X(NCCL_ALLREDUCE, "AllReduce", OP_ALLREDUCE)                                                   \
    X(NCCL_ALLGATHER, "AllGather", OP_ALLGATHER)                                                   \
    X(NCCL_REDUCE_SCATTER, "ReduceScatter", OP_REDUCE_SCATTER)                                     \
    X(NCCL_BROADCAST, "Broadcast", OP_BROADCAST)                                                   \
    X(NCCL_REDUCE, "Reduce", OP_REDUCE)                                                            \
    X(NCCL_SEND, "Send", OP_SEND_RECV)                                                             \
    X(NCCL_RECV, "Recv", OP_SEND_RECV)                                                             \
    X(NCCL_ALLTOALL, "AlltoAll", OP_ALLTOALL)                                                      \
    X(NCCL_GATHER, "Gather", OP_GATHER)                                                            \
    X(NCCL_SCATTER, "Scatter", OP_SCATTER)

/* In the order of ncclDataType_t, from 1, with the size of an element. */
#define NCCL_TYPES(X)                                                                              \
    X(NCCL_TYPE_UNKNOWN, "unknown", 0)                                                             \
    X(NCCL_INT8, "Int8", 1)                                                                        \
    X(NCCL_UINT8, "Uint8", 1)                                                                      \
    X(NCCL_INT32, "Int32", 4)                                                                      \
    X(NCCL_UINT32, "Uint32", 4)                                                                    \
    X(NCCL_INT64, "Int64", 8)                                                                      \
    X(NCCL_UINT64, "Uint64", 8)                                                                    \
    X(NCCL_FLOAT16, "Float16", 2)                                                                  \
    X(NCCL_FLOAT32, "Float32", 4)                                                                  \
    X(NCCL_FLOAT64, "Float64", 8)                                                                  \
    X(NCCL_BFLOAT16, "Bfloat16", 2)                                                                \
    X(NCCL_FLOAT8_E4M3, "Float8e4m3", 1)                                                           \
    X(NCCL_FLOAT8_E5M2, "Float8e5m2", 1)

#define NCCL_ALGORITHM_NAMES                                                                       \
    "unknown", "RING", "TREE", "NVLS", "NVLS_TREE", "PAT", "COLLNET_DIRECT", "COLLNET_CHAIN"
#define NCCL_PROTOCOL_NAMES "unknown", "SIMPLE", "LL", "LL128"

/* 0 to 10 are CUPTI's numbers. */
#define COPY_KIND_NAMES                                                                            \
    "Memcpy", "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",           \
        "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP", "Memset"
enum {
    COPY_MEMSET = 11
};

/* Whether each launches kernels, as against waiting for them. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(CU_LAUNCH_KERNEL, "cuLaunchKernel", 1)                                                       \
    X(CU_LAUNCH_KERNEL_EX, "cuLaunchKernelEx", 1)                                                  \
    X(CU_LAUNCH_COOPERATIVE, "cuLaunchCooperativeKernel", 1)                                       \
    X(CU_LAUNCH_GRAPH, "cuGraphLaunch", 1)                                                         \
    X(CU_WAIT_FOR_CONTEXT, "cuCtxSynchronize", 0)                                                  \
    X(CU_WAIT_FOR_STREAM, "cuStreamSynchronize", 0)                                                \
    X(CU_WAIT_FOR_EVENT, "cuEventSynchronize", 0)                                                  \
    X(CUDA_LAUNCH_KERNEL, "cudaLaunchKernel", 1)                                                   \
    X(CUDA_LAUNCH_KERNEL_EX, "cudaLaunchKernelExC", 1)                                             \
    X(CUDA_LAUNCH_COOPERATIVE, "cudaLaunchCooperativeKernel", 1)                                   \
    X(CUDA_LAUNCH_GRAPH, "cudaGraphLaunch", 1)                                                     \
    X(CUDA_WAIT_FOR_DEVICE, "cudaDeviceSynchronize", 0)                                            \
    X(CUDA_WAIT_FOR_STREAM, "cudaStreamSynchronize", 0)                                            \
    X(CUDA_WAIT_FOR_EVENT, "cudaEventSynchronize", 0)

#define FIRST_OF_THREE(first, second, third) first,
#define SECOND_OF_THREE(first, second, third) second,
#define THIRD_OF_THREE(first, second, third) third,

enum nccl_function {
    NCCL_FUNCTIONS(FIRST_OF_THREE) NCCL_FUNCTION_COUNT
};
enum nccl_type {
    NCCL_TYPES(FIRST_OF_THREE) NCCL_TYPE_COUNT
};
enum cuda_function {
    CUDA_FUNCTIONS(FIRST_OF_THREE) CUDA_FUNCTION_COUNT
};

static inline int cuda_function_launches(int64_t function)
{
    static const char launches[] = {CUDA_FUNCTIONS(THIRD_OF_THREE)};
    return function >= 0 && function < CUDA_FUNCTION_COUNT && launches[function];
}

/* 0 if the type is unknown. */
static inline int64_t nccl_type_size(int64_t type)
{
    static const int sizes[] = {NCCL_TYPES(THIRD_OF_THREE)};
    return type >= 0 && type < NCCL_TYPE_COUNT ? sizes[type] : 0;
}

static inline enum collective_op nccl_function_op(int64_t function)
{
    static const enum collective_op ops[] = {NCCL_FUNCTIONS(THIRD_OF_THREE)};
    return function >= 0 && function < NCCL_FUNCTION_COUNT ? ops[function] : OP_UNKNOWN;
}

/* Whether NCCL's count is that of one member's share of what this rank puts in. */
static inline int op_counts_shares(enum collective_op op)
{
    return op == OP_REDUCE_SCATTER || op == OP_ALLTOALL;
}

static inline int nccl_function_is_collective(int64_t function)
{
    return function != NCCL_SEND && function != NCCL_RECV;
}
