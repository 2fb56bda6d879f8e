/* Narrows each rank's open sends and receives down to those that it can be waiting for. */
#pragma once

#include "trace/load/job.h"

/* MPI does not tell which messages of one wait are done, and NCCL tells nothing while CUPTI is off.
 * So this takes out those that the peer has seen to, and on a GPU those that are queued behind
 * another. If that leaves nothing of what a rank is stuck in, it is stuck by itself, and they stay
 * with PROGRESS_FINISHED. `groups` is as for infer_peers_fill. */
void open_messages_settle(struct job *job, size_t *const *groups);
