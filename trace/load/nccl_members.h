/* NCCL's communicators do not list their members. Those are the ranks whose files have them. */
#pragma once

#include "trace/load/job.h"

/* Fills in the members and sizes that the files give together, and adds to the warnings. */
struct nccl_members *nccl_members_resolve(struct job *job);

/* Corrects the sizes and peers of the calls that a rank's summary holds. Each needs that once. */
void nccl_members_correct(const struct nccl_members *members, size_t rank_index,
                          struct rank_summary *summary);

void nccl_members_free(struct nccl_members *members);
