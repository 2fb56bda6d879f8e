/* NCCL's communicators do not list their members. Those are the ranks whose files have them. */
#pragma once

#include "trace/load/job.h"

/* Fills in the members and sizes that the files give together, and adds to the warnings. */
void nccl_members_resolve(struct job *job);
