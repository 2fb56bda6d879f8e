/* Which of an export's processes are ranks, and what the file itself says of their numbers. */
#pragma once

#include "trace/nsight/exported_rank.h"

enum rank_evidence {
    RANK_UNKNOWN,
    RANK_OF_NODE,   /* the launcher numbered the node, and its GPUs follow in order */
    RANK_FROM_NCCL, /* in its largest communicator, which may not be that of all ranks */
    RANK_STATED,    /* by MPI or the launcher */
};

/* A source's `process`: which part of the file it is, and what `combine` needs to know of that. */
union export_part {
    int64_t number;
    struct {
        uint64_t index : 16; /* in the export's processes */
        uint64_t device : 8, is_one_device : 1;
        uint64_t pid : 24;
        uint64_t evidence : 2;
        uint64_t lacks_payloads : 1; /* which another export of the same report would have */
        uint64_t is_report : 1;      /* it only stands for a file that is not exported */
    };
};

static inline union export_part export_part_of(const struct rank_summary *summary)
{
    return (union export_part){summary->sources.items->process};
}

struct rank_claim {
    union export_part part;
    int rank, world_size; /* -1 and 0 if unknown */
};
typedef VEC(struct rank_claim) rank_claim_vec;

/* In the order of their GPUs. The caller frees it. */
rank_claim_vec export_ranks_find(const struct nsight_export *export, const char *path,
                                 string_vec *warnings);

/* Its `process` is NULL if the file no longer has that part. */
struct exported_rank export_rank_at(const struct nsight_export *export, union export_part part);
