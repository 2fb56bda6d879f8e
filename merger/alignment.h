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
    struct matching matching, exchanges;
    struct rank_clock *clocks;          /* by slot */
    const struct collective ***matched; /* by slot, then by call and on by exchange */
    struct interval window;
};

/* Moves the times in the job's digests to the common clock, and adds to its warnings. */
void alignment_make(struct alignment *alignment, struct job *job);
void alignment_free(struct alignment *alignment);

static inline size_t digest_index_of(const struct digest *digest, const struct call *call)
{
    return call->op == OP_SEND_RECV ? digest->calls.count + (call - digest->exchanges.items)
                                    : (size_t)(call - digest->calls.items);
}

/* What a call or an exchange is part of; NULL if it is not matched. */
static inline const struct collective *alignment_match_of(const struct alignment *alignment,
                                                          size_t slot, const struct call *call)
{
    return alignment->matched[slot][digest_index_of(&alignment->job->ranks.items[slot], call)];
}

/* Fails, saying which steps there are, if the range selects none. */
bool alignment_check_steps(const struct alignment *alignment, const struct step_range *range,
                           struct error *error);
