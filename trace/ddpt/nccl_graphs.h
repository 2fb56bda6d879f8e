/* Infers operations for NCCL kernels that no recorded operation explains. All kernels of a CUDA
 * graph are such, as NCCL reports their operations only once, at capture. */
#pragma once

#include "trace/ddpt/nccl_join.h"

/* Adds an operation to `join->inferred` for each such kernel that is due, whose communicator is
 * known, and marks it explained. `only_group` is the id of the rank's one communicator, or UNKNOWN.
 */
void nccl_graphs_infer(struct nccl_join *join, int64_t only_group);
