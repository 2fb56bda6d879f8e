/* Recovers the times of kernels that a GPU stalled in. During a stall CUPTI is flushed by force,
 * and then never gives the times of the unfinished kernels. That would lose the longest waits. */
#pragma once

#include "trace/ddpt/nccl_join.h"

/* Takes a RECORD_FORCED_FLUSH, or the record of any kernel or busy interval. `index` is that of a
 * communication kernel in the join, or else NOT_COMMUNICATION. */
#define NOT_COMMUNICATION SIZE_MAX
void nccl_stalls_take(struct nccl_join *join, const struct record *record, size_t index);

/* Forgets the stalls before `time` whose kernels have left. `places` has each kernel's new index,
 * or NOT_COMMUNICATION. */
void nccl_stalls_forget(struct nccl_join *join, const size_t *places, int64_t time);

/* Times the communication kernel that each stall was spent in, if it is known to have finished:
 * from the end of the last kernel before it, to at most the start of the next. Call before the
 * kernels are sorted. What else was lost goes into the summary's `unsampled`. */
void nccl_stalls_recover(struct nccl_join *join, struct rank_summary *summary);

/* Decides which of the operations that remain unfinished may show a hang. */
void nccl_stalls_mark_unfinished(struct nccl_join *join);

/* The stall in which a kernel was found unfinished, by its record's time; or NULL. */
struct gpu_stall *nccl_stalls_find(const struct nccl_join *join, int64_t time, bool has_started);
