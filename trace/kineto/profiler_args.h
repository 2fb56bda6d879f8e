/* What the names and arguments in a profiler trace say about an event. */
#pragma once

#include "trace/summary.h"

/* Each number is UNKNOWN if the event does not give it. */
struct comm_args {
    enum collective_op op;
    bool is_wait;  /* record_param_comms also marks waits, which launch nothing */
    bool is_batch; /* one launch for the calls before it */
    bool has_empty_part;
    int64_t bytes, sequence;
    int64_t correlation;
    int64_t group_size, first_rank, rank_stride;
    unsigned direction;       /* CALL_SENDS, CALL_RECEIVES or 0 */
    int64_t peer, peer_index; /* of a send or receive: its rank, and its place in the group */
    struct text group_name, group_ranks; /* borrowed from the event */
    struct text parts; /* of a kernel that runs several calls: a list of their arguments */
};

#define WORD_CACHE_SLOTS 64

/* The names of operations and types repeat. All zeroes is empty. */
struct word_cache {
    uint64_t hashes[WORD_CACHE_SLOTS];
    int64_t meanings[WORD_CACHE_SLOTS];
};

/* As op_from_name. */
enum collective_op profiler_args_op(struct word_cache *words, struct text name);

/* For a collective's kernel, its record_param_comms, or its nccl:* or gloo:* span. */
struct comm_args profiler_args_of_call(struct word_cache *words, const struct trace_event *event);

#define SIZE_CACHE_SLOTS 1024

/* Shapes and grids repeat. All zeroes is empty. */
struct size_cache {
    uint64_t hashes[SIZE_CACHE_SLOTS];
    float log_sizes[SIZE_CACHE_SLOTS];
};

struct argument_place {
    uint32_t start, length; /* within the arguments; the length is 0 if it is absent */
};

/* Of the few arguments that most events are read for. */
struct argument_places {
    struct argument_place correlation, sizes[3];
};

/* For a kernel, a copy or a launch call: its correlation, and its grid or bytes. */
struct argument_places profiler_args_find_of_launch(const struct trace_event *event);

/* Its input sizes, if they were recorded. */
struct argument_places profiler_args_find_of_operator(const struct trace_event *event);

/* Sets the event's correlation and size. */
void profiler_args_read(struct size_cache *sizes, const struct argument_places *places,
                        struct trace_event *event);

/* Appends the members from a list such as "[0, 2, 4]", which long ones shorten with "...".
 * Leaves `members` empty unless all `size` of them are known. */
void profiler_args_members(struct text list, int64_t size, int_vec *members);
