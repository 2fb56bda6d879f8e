/* Cuts a join at some time: which operations and kernels are over, and what must stay. */
#pragma once

#include "trace/ddpt/nccl_join.h"
#include "trace/ddpt/rank_calls.h"

/* Whether CUPTI was off when the resolved operation was issued. */
bool nccl_is_unsampled(const struct rank_summary *summary, const struct nccl_op *op);

/* By operation: whether it may be unfinished. The caller frees it. */
bool *nccl_cut_find_open(const struct rank_calls *calls, const struct nccl_join *resolved);

/* Leaves due only what was issued before `time`, and is over. */
void nccl_cut_choose(const struct rank_calls *calls, struct nccl_join *resolved,
                     const bool *is_open, int64_t time);

/* Takes what was due out of the join that `resolved` was made from. Captures of graphs stay. */
void nccl_cut_forget(struct nccl_join *join, struct nccl_join *resolved,
                     const struct rank_summary *summary, int64_t time);
