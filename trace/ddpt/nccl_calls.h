/* Turns NCCL's operations, once they have their times, into calls and trace events. */
#pragma once

#include "trace/ddpt/nccl_join.h"
#include "trace/ddpt/rank_calls.h"

void nccl_calls_add(struct rank_calls *calls, struct nccl_join *join, string_vec *warnings);
