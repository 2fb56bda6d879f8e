/* What the names and arguments in a profiler trace say about a collective. */
#pragma once

#include "trace/digest.h"

/* Each number is UNKNOWN where the event is silent. */
struct call_facts {
    enum collective_op op;
    bool is_wait; /* record_param_comms also marks waits, which launch nothing */
    bool has_empty_part;
    int64_t bytes, sequence;
    int64_t correlation;
    int64_t group_size, first_rank, rank_stride;
    struct text group_name, group_ranks; /* borrowed from the event */
};

/* From "all_reduce", "_allgather_base", "ncclDevKernel_AllReduce_Sum" and the like. */
enum collective_op op_from_name(struct text name);

/* For a collective's kernel, its record_param_comms, or its nccl:* or gloo:* span. */
struct call_facts call_facts_of(const struct trace_event *event);

/* Appends the members from a list such as "[0, 2, 4]", which long ones shorten with "...".
 * Leaves `members` empty unless all `size` of them can be told. */
void members_from_list(struct text list, int64_t size, int_vec *members);
