/* The judged steps in a few figures, for the whole job. */
#pragma once

#include "analysis/steps/step_set.h"

struct judged {
    int64_t time, step_time; /* the second is UNKNOWN without steps */
    size_t steps, warm_up_steps, collectives;
    size_t slices; /* as in struct step_set */
    bool slices_are_steps, is_pipeline;
    double wait_share, transfer_share; /* exposed, as shares of the time; means over the ranks */
    double skew_share;                 /* the wait, less what a pipeline has by design */
};

/* `takes_part` is by rank index: whether the rank is in any matched call. */
struct judged judged_measure(const struct step_set *set, const bool *takes_part);
