/* NCCL's kernels that no operation explains. A CUDA graph's are all of that kind, as NCCL tells of
 * their operations only once, when they are captured. */
#pragma once

#include "trace/ddpt/nccl_join.h"

/* Adds an operation to `join->inferred` for each such kernel whose communicator can be told, and
 * marks it explained. `only_group` is the id of the rank's one communicator, or UNKNOWN. */
void nccl_graphs_infer(struct nccl_join *join, int64_t only_group);
