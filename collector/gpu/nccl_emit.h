/* What the NCCL plugin and the hooks on NCCL's functions both record. */
#pragma once

#include "collector/inject/emit.h"
#include "trace/format/rank_format_gpu.h"

/* NCCL lets one thread at a time use a communicator, but not always the same thread. */
struct nccl_communicator {
    uint64_t hash;       /* equal on all members; 0 if unknown */
    int size, own_index; /* the size is 0 if unknown */
    int source;          /* enum nccl_source */
    _Atomic int64_t id, session;
    _Atomic int64_t next_sequence;
};

/* Makes this process a rank if it is none yet. `size` is 0 if unknown. Not for the fast path. */
void nccl_join(int own_index, int size);

/* So that the rank is known as a member even if it never makes a collective. */
void nccl_emit_communicator(struct nccl_communicator *communicator);

struct nccl_operation {
    int64_t time, plan;
    int64_t sequence; /* -1 unless every member counts it */
    enum nccl_function function;
    enum nccl_type type;
    uint64_t count;
    int peer;       /* or the root; -1 if none */
    int64_t number; /* NCCL's own, or -1 */
    int algorithm, protocol;
    unsigned flags;
};

/* These take no lock, allocate nothing and make no system call. */

/* Returns the operation's id, or 0 if it is not recorded. */
int64_t nccl_emit_operation(struct nccl_communicator *communicator,
                            const struct nccl_operation *operation);

static inline int64_t nccl_next_sequence(struct nccl_communicator *communicator)
{
    return atomic_fetch_add_explicit(&communicator->next_sequence, 1, memory_order_relaxed);
}

/* A new id, whose low PLAN_SPARE_BITS are free for telling the plans of one call apart. */
#define PLAN_SPARE_BITS 20
int64_t nccl_new_plan(void);
int64_t nccl_last_plan(void);
void nccl_emit_plan(int64_t plan, int64_t earliest_launch, int64_t now, unsigned flags);
void nccl_emit_channel(int64_t operation, bool ends, uint64_t gpu_time);
int64_t nccl_operation_count(void);
