/* Follows the ncclComm_t handles that pass through the hooks. `function` is any of that NCCL's. */
#pragma once

#include "collector/gpu/nccl_emit.h"

/* NCCL has written, or will write, a new handle to `place`. `hash` is 0 if unknown. */
void nccl_handle_created(const void *function, void **place, uint64_t hash, bool ready);

/* Looks for the handles that were still to be written. */
void nccl_handles_collect(const void *function);

/* The hash for the next communicator that is split off. Every member must call it. */
uint64_t nccl_handle_split(const void *function, void *parent, int color);

/* Likewise for a shrink, which only the members that stay call. */
uint64_t nccl_handle_shrink(const void *function, void *parent, uint64_t left_out);

/* NULL if the hooks are not to record that operation. */
struct nccl_communicator *nccl_handle_use(const void *function, void *handle, void *stream);

void nccl_handle_destroyed(void *handle);
