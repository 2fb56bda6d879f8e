/* A job on one clock, with its collectives matched. */
#pragma once

#include "merger/clocks.h"

/* Both ends count. */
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
    struct matching matching;
    struct rank_clock *clocks; /* by slot */
    bool **matched;            /* by slot, then by call */
    struct interval window;
};

/* Moves the times in the job's digests to the common clock, and adds to its warnings. */
void alignment_make(struct alignment *alignment, struct job *job);
void alignment_free(struct alignment *alignment);

static inline bool alignment_is_matched(const struct alignment *alignment, int slot,
                                        const struct call *call)
{
    return alignment->matched[slot][call - alignment->job->ranks.items[slot].calls.items];
}

/* Fails, saying which steps there are, if the range selects none. */
bool alignment_check_steps(const struct alignment *alignment, const struct step_range *range,
                           struct error *error);
