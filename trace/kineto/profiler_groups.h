/* The process groups of a profiler trace, from what its calls and its pg_config say of them. */
#pragma once

#include "trace/group_index.h"

#define NO_TEXT SIZE_MAX

enum library {
    LIBRARY_NCCL,
    LIBRARY_GLOO,
    LIBRARY_MPI,
    LIBRARY_COUNT
};

/* What an event says of its group. Each may be NO_TEXT or UNKNOWN. */
struct group_clue {
    size_t name, ranks;
    int64_t size, first_rank, rank_stride;
};

struct pg_config_entry {
    struct text name, size, ranks;
};

struct profiler_groups { /* set `summary`; the rest starts as zeroes */
    struct rank_summary *summary;
    struct names texts; /* of clues and threads */

    char *config;
    struct names configured_names;
    VEC(struct pg_config_entry) configured;          /* by those; only a name if it comes twice */
    struct pg_config_entry only_with[LIBRARY_COUNT]; /* empty if none has it, or several have */

    struct names keys; /* what was known of a group ... */
    index_vec found;   /* ... and its index in the summary */
    struct group_index index;
    size_t listed_members;
    bool has_idle, are_too_many;
};

/* Its index in `texts`, or NO_TEXT if it is empty. */
size_t profiler_groups_keep_text(struct profiler_groups *groups, struct text text);

/* Takes distributedInfo's pg_config. */
void profiler_groups_configure(struct profiler_groups *groups, struct text config);

/* The group's index in the summary, which gets it if need be. `track` is the name of the thread or
 * stream. */
size_t profiler_groups_find(struct profiler_groups *groups, const struct group_clue *clue,
                            size_t track, enum library library);

/* Adds the groups of pg_config too that make no call, as other kernels may run among them. */
void profiler_groups_add_idle(struct profiler_groups *groups);

/* Takes all groups out of the summary again. */
void profiler_groups_forget(struct profiler_groups *groups);

void profiler_groups_free(struct profiler_groups *groups);
