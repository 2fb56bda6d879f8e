/* Sends and receives that share one kernel. NCCL runs an all-to-all as such a batch. */
#pragma once

#include "trace/summary.h"

/* Turns each batch with all members of its group into one collective, and marks the transfers of
 * the others that have several peers. Call once peers are ranks and the groups' sizes are known. */
void p2p_groups_resolve(struct rank_summary *summary);
