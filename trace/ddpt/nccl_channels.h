/* Times NCCL's operations by their channels, where no kernel gives their times. */
#pragma once

#include "trace/ddpt/nccl_join.h"

/* Takes a RECORD_NCCL_CHANNEL. */
void nccl_channels_take(struct nccl_join *join, const struct record *record);

/* Call once the operations have the times of their kernels. */
void nccl_channels_resolve(struct nccl_join *join);

/* Keeps what a resolved operation, which is about to leave, tells of the GPU's timer. */
void nccl_channels_keep_timer(struct nccl_past *past, const struct nccl_op *op);
