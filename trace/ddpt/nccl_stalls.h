/* When a GPU stands still, CUPTI is flushed by force, and never gives the times of the kernels that
 * were unfinished then. The wait that matters most would so be the one that is lost. */
#pragma once

#include "trace/ddpt/nccl_join.h"

/* Takes a RECORD_FORCED_FLUSH, or the record of any kernel or busy stretch. `index` is that of a
 * communication kernel in the join, or else NOT_COMMUNICATION. */
#define NOT_COMMUNICATION SIZE_MAX
void nccl_stalls_take(struct nccl_join *join, const struct record *record, size_t index);

/* Call once the kernels from before `horizon` are gone. */
void nccl_stalls_forget(struct nccl_join *join, int64_t horizon);

/* Times the communication kernel that each stall was spent in, if it is known to have finished:
 * from the end of the last kernel before it, to at most the start of the next. Call before the
 * kernels are sorted. What else was lost goes into the summary's `unsampled`. */
void nccl_stalls_recover(struct nccl_join *join, struct rank_summary *summary);

/* Decides which of the operations that remain unfinished may show a hang. */
void nccl_stalls_doubt_unfinished(struct nccl_join *join);
