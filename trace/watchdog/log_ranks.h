/* Gathers what one attempt's facts say of each rank: the calls that it was in, and how it ended. */
#pragma once

#include "trace/watchdog/log_facts.h"

/* What all lines about one call of a rank say together. */
struct log_call {
    struct log_fact facts;
    const struct log_fact *of_group, *of_stack; /* the lines that give those; or NULL */
    bool has_timed_out;
};

struct log_rank {
    int rank;
    const struct log_fact *first; /* that is of it */
    VEC(struct log_call) calls;
    const struct log_fact *exception, *exit, *place; /* each may be NULL */
    /* Otherwise they came after a timeout, and may be its effects. */
    bool exception_is_early, exit_is_early;
    bool left_early; /* its program ended before any timeout */
};

struct log_ranks {
    VEC(struct log_rank) list; /* by rank */
    int world_size;            /* at least */
    bool world_size_is_known;
};

/* Borrows from the log. */
struct log_ranks log_ranks_gather(const struct job_log *log);
void log_ranks_free(struct log_ranks *ranks);

/* Adds the groups and open calls to the summaries, which are those of `ranks`, in order. */
void log_groups_fill(const struct job_log *log, const struct log_ranks *ranks,
                     summary_vec *summaries);

/* Makes a summary of each. Warns of what fits in none. */
void log_summaries_make(const struct job_log *log, const struct log_ranks *ranks,
                        summary_vec *summaries, string_vec *warnings);

/* Copies the fact's stack into the summary. */
uint32_t log_stack_copy(const struct job_log *log, const struct log_fact *fact,
                        struct rank_summary *summary);
