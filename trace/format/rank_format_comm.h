/* The one list of kernels that communicate. A rank that waits inside one is not computing. The
 * recorder keeps these as RECORD_NCCL_KERNEL, and the readers of every format match them. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "trace/format/rank_format.h"

enum comm_kind {
    COMM_NONE,
    COMM_OF_NCCL,    /* which NCCL's own records or PyTorch's spans may explain */
    COMM_COLLECTIVE, /* of another library */
    COMM_ONE_SIDED,  /* it has no counterpart on other ranks to be matched with */
};

struct comm_kernel {
    const char *pattern;
    const char *library;
    enum comm_kind kind;
    enum collective_op op;
};

/* The user's own patterns, each after a comma. */
struct comm_patterns {
    char list[512];
};

/* Whether the pattern's words occur in the name, in that order. `*` and `::` separate words, so a
 * pattern fits both the mangled and the plain name. The pattern ends at a comma. */
static inline bool comm_pattern_fits(const char *pattern, const char *name, size_t length)
{
    const char *end = name ? name + length : NULL;
    bool has_words = false;
    while (name && (pattern += strspn(pattern, "*: "), *pattern && *pattern != ',')) {
        size_t word = strcspn(pattern, "*: ,");
        name = memmem(name, (size_t)(end - name), pattern, word);
        name = name ? name + word : NULL;
        pattern += word;
        has_words = true;
    }
    return name && has_words;
}

static inline const struct comm_kernel *comm_kernel_of_user(void)
{
    static const struct comm_kernel row = {NULL, "listed", COMM_COLLECTIVE, OP_UNKNOWN};
    return &row;
}

/* Never NULL. The first row that fits holds. */
static inline const struct comm_kernel *comm_kernel_named(const char *name, size_t length,
                                                          const struct comm_patterns *own)
{
    static const struct comm_kernel rows[] = {
        /* SGLang has vLLM's kernels, and FlashInfer has TensorRT-LLM's. */
        {"cross_device_reduce", "vLLM", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"allreduce_prototype_twoshot", "vLLM", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"allreduce_fusion_kernel", "TensorRT-LLM", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"ShotAllReduceKernel", "TensorRT-LLM", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"deep_ep::get_dispatch_layout", NULL, COMM_NONE, OP_UNKNOWN},
        {"deep_ep::notify", "DeepEP", COMM_COLLECTIVE, OP_BARRIER},
        {"deep_ep::barrier", "DeepEP", COMM_COLLECTIVE, OP_BARRIER},
        {"deep_ep::clean_low_latency_buffer", "DeepEP", COMM_COLLECTIVE, OP_BARRIER},
        {"deep_ep::dispatch", "DeepEP", COMM_COLLECTIVE, OP_ALLTOALL},
        {"deep_ep::combine", "DeepEP", COMM_COLLECTIVE, OP_ALLTOALL},
        {"_shot_all_reduce_kernel", "symmetric memory", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"multimem_*reduce_kernel", "symmetric memory", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"multimem_all_gather_kernel", "symmetric memory", COMM_COLLECTIVE, OP_ALLGATHER},
        {"symmetric_memory::barrier_kernel", "symmetric memory", COMM_COLLECTIVE, OP_BARRIER},
        {"c10d::_signal_kernel", "symmetric memory", COMM_ONE_SIDED, OP_UNKNOWN},
        {"allToAllV", "NVSHMEM", COMM_COLLECTIVE, OP_ALLTOALL},
        {"exchangeSplitAndOffset", "NVSHMEM", COMM_COLLECTIVE, OP_BARRIER},
        {"alltoall_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_ALLTOALL},
        {"barrier_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_BARRIER},
        {"sync_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_BARRIER},
        {"rdxn_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_ALLREDUCE},
        {"reducescatter_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_REDUCE_SCATTER},
        {"fcollect_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_ALLGATHER},
        {"broadcast_on_stream_kernel", "NVSHMEM", COMM_COLLECTIVE, OP_BROADCAST},
        {"nvshmemi_", "NVSHMEM", COMM_ONE_SIDED, OP_UNKNOWN},
        {"nccl", "NCCL", COMM_OF_NCCL, OP_UNKNOWN},
        {"rccl", "NCCL", COMM_OF_NCCL, OP_UNKNOWN},
        {"mscclKernel", "NCCL", COMM_OF_NCCL, OP_UNKNOWN},
    };
    static const struct comm_kernel computes = {NULL, NULL, COMM_NONE, OP_UNKNOWN};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (comm_pattern_fits(rows[i].pattern, name, length))
            return &rows[i];
    for (const char *comma = own ? strchr(own->list, ',') : NULL; comma;
         comma = strchr(comma + 1, ','))
        if (comm_pattern_fits(comma + 1, name, length))
            return comm_kernel_of_user();
    return &computes;
}

#define COMM_PATTERN_RULE "parts of kernel names, without commas, of 500 bytes in all"

/* False if the pattern breaks that rule. */
static inline bool comm_patterns_add(struct comm_patterns *own, const char *pattern)
{
    size_t used = strlen(own->list), length = strlen(pattern);
    if (!pattern[strspn(pattern, "*: ")] || strchr(pattern, ',') ||
        used + 1 + length >= sizeof own->list)
        return false;
    own->list[used] = ',';
    memcpy(own->list + used + 1, pattern, length + 1);
    return true;
}
