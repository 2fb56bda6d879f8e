/* A job on one clock, with its collectives matched. */
#pragma once

#include "merger/clocks.h"

/* The value of --steps. Both ends are included. */
struct step_range {
    int64_t first, last;
    bool given; /* false selects everything, even what lies in no step */
};

static inline bool step_range_has(const struct step_range *range, int64_t step)
{
    return !range->given || (step != UNKNOWN && step >= range->first && step <= range->last);
}

struct alignment {
    struct job *job;
    struct matching matching, p2p;
    struct rank_clock *clocks;          /* by rank index */
    const struct collective ***matched; /* by rank index, then by summary_index_of */
    struct interval window;
    int64_t start_up_end;    /* until then ranks wait for those that start later; or UNKNOWN */
    bool marks_are_inferred; /* see step_choice.h */
};

/* Moves the times in the job's summaries to the common clock, and adds to its warnings. */
void alignment_make(struct alignment *alignment, struct job *job);
/* Adds and matches a barrier for each wait that the traces show but hold no call for. */
void alignment_add_unrecorded_waits(struct alignment *alignment);
/* Leaves out what came before the job's --last. */
void alignment_keep_last(struct alignment *alignment);
void alignment_free(struct alignment *alignment);

/* A time on the common clock, in nanoseconds since the Unix epoch. UNKNOWN if no file's times are
 * dates. */
int64_t alignment_wall_time(const struct alignment *alignment, int64_t common_time);

/* Numbers a rank's collective calls first, and its sends and receives after them. */
static inline size_t summary_index_of(const struct rank_summary *summary, const struct call *call)
{
    return call->op == OP_SEND_RECV ? summary->calls.count + (call - summary->p2p.items)
                                    : (size_t)(call - summary->calls.items);
}

/* The collective or send/recv pair that a call is part of; NULL if it is not matched. */
static inline const struct collective *
alignment_match_of(const struct alignment *alignment, size_t rank_index, const struct call *call)
{
    return alignment
        ->matched[rank_index][summary_index_of(&alignment->job->ranks.items[rank_index], call)];
}
