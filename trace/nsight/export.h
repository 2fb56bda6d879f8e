/* An export's rows, sorted by process. Its tables mix all processes and have no index, so they are
 * read once, and each rank's rows wait in a temporary file. */
#pragma once

#include "base/error.h"
#include "base/names.h"
#include "base/tasks/spill.h"

/* A process's rows come in this order of tables: NVTX, CUDA's calls, the GPU's work. */
enum row_kind {
    ROW_THREAD_NAME,
    ROW_RANGE,         /* pushed and popped, so it nests in its thread */
    ROW_STARTED_RANGE, /* which may overlap others */
    ROW_OPEN_RANGE,    /* it had not ended when the capture did */
    ROW_MARK,
    ROW_NCCL_CALL,
    ROW_MPI_CALL,
    ROW_CUDA_CALL,
    ROW_KERNEL,
    ROW_COPY,
    ROW_FILL,
    ROW_GRAPH, /* traced as a whole */
};

struct row {
    int64_t start, end;  /* since 1970, or UNKNOWN */
    int64_t correlation; /* or UNKNOWN */
    int64_t bytes;       /* of a copy or fill */
    uint32_t track;      /* a thread or a stream */
    uint32_t name;       /* in the export's `names`, if `name_length` is 0 */
    int device;
    uint32_t grid[3], block[3];
    enum row_kind kind;
    uint32_t name_length, payload_length; /* of the texts that follow it */
};

/* `name` is the contents of a JSON string, and `payload` a JSON object or empty. */
struct row_sink {
    void (*take)(void *context, const struct row *row, struct text name, struct text payload);
    void *context;
};

struct device_use {
    int device;
    size_t work, nccl_kernels;
};

/* What NCCL or MPI said of a communicator when it was made or destroyed. */
struct membership {
    uint64_t id;
    int index, size;
};

struct row_block {
    int64_t offset;
    size_t length;
};

struct process {
    uint32_t pid;
    char *name;           /* as the contents of a JSON string, or NULL */
    char *loss;           /* what the profiler says it has lost, or NULL */
    int rank, world_size; /* by MPI; -1 and 0 without */
    VEC(struct device_use) devices;
    VEC(struct membership) communicators; /* NCCL's */
    bool calls_nccl, has_payloads, calls_mpi, has_whole_graphs;
    int64_t last_time;
    int64_t first_correlation, last_correlation; /* of its work on GPUs; 0 if none has one */

    /* Ranges named like "step 7" are steps if their numbers and times only rise. */
    int64_t last_step, last_step_end;
    size_t steps;
    bool has_unordered_steps;

    VEC(struct row_block) blocks;
    byte_vec rows; /* those after the blocks */
};

struct nsight_export {
    char *host;           /* or NULL */
    int rank, world_size; /* in the profiler's own environment; -1 and 0 without */
    bool has_payload_schemas;
    struct names names; /* as the contents of JSON strings */
    struct names process_ids;
    VEC(struct process) processes;
    struct spill spill;
    size_t size_held, max_held; /* of the rows that are in memory */
};

struct nsight_export *export_new(void);

/* Of a globalPid or globalTid. Valid until the next call. */
struct process *export_process(struct nsight_export *export, int64_t global_id);
/* NULL if it has no rows. */
struct process *export_find_process(const struct nsight_export *export, int64_t global_id);

/* Below the machine's ids come 24 bits of process and 24 of thread. */
#define ID_BITS 24
static inline uint32_t thread_of(int64_t global_id)
{
    return (uint32_t)global_id & ((1 << ID_BITS) - 1);
}

/* With an empty `name`, the row's own holds. */
void export_add_row(struct nsight_export *export, struct process *process, struct row row,
                    struct text name, struct text payload);

/* Several threads may do this at once. */
void export_read_rows(const struct nsight_export *export, const struct process *process,
                      const struct row_sink *sink);

void export_free(struct nsight_export *export);
