/* --steps, for marked and for inferred steps. */
#pragma once

#include "merger/alignment.h"

/* Fails, saying which steps there are, if the range selects none. If steps are chosen in a job that
 * marks none, the inferred ones are written into its summaries and calls. */
bool step_choice_apply(struct alignment *alignment, const struct step_range *range,
                       struct error *error);

/* The stages of that, for a run that is seen a window at a time. */

void step_choice_mark(struct alignment *alignment);

struct step_choice {
    struct step_range range;
    struct interval numbers; /* of all steps */
    struct interval time;    /* of those in the range */
    int64_t first;           /* the number of the earliest of those */
};

static inline struct step_choice step_choice_start(const struct step_range *range)
{
    return (struct step_choice){*range, NO_INTERVAL, NO_INTERVAL, UNKNOWN};
}

void step_choice_add(struct step_choice *choice, const struct rank_summary *summary);
bool step_choice_check(const struct step_choice *choice, const struct job *job, bool are_inferred,
                       struct error *error);
