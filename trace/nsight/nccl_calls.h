/* Tells what each NCCL kernel does, from the NVTX ranges that NCCL puts around its own calls.
 * Give it all calls, then all launches, and then the kernels. */
#pragma once

#include "trace/nsight/export.h"
#include "trace/summary.h"

struct nccl_calls { /* all zeroes is empty */
    VEC(struct nccl_call) calls;
    VEC(struct nccl_batch) batches;
    VEC(struct nccl_launch) launches;
    struct names communicator_ids;
    VEC(struct membership) communicators;
    bool has_batches, are_launches_sorted;
    bool has_several_devices; /* so one group of calls may serve them all */
};

/* Whether a range has the name of one of NCCL's functions. */
bool nccl_is_call(struct text name);

/* From the payload of a call that makes or ends a communicator. Otherwise its size is 0. */
struct membership nccl_membership_of(struct text payload);

/* The name that its group has in the arguments below. */
struct short_text nccl_communicator_name(uint64_t id);

void nccl_calls_add(struct nccl_calls *calls, const struct row *row, struct text name,
                    struct text payload);
/* Takes any other range, of which few matter. */
void nccl_calls_add_range(struct nccl_calls *calls, const struct row *row, struct text name);
void nccl_calls_add_launch(struct nccl_calls *calls, const struct row *row);

/* Appends the arguments that a profiler trace would give the kernel, each after a comma. A peer is
 * an index in its communicator. */
void nccl_calls_describe(struct nccl_calls *calls, const struct row *kernel, byte_vec *args);

void nccl_calls_free(struct nccl_calls *calls);
