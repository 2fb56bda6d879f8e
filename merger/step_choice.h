/* --steps, for marked and for inferred steps. */
#pragma once

#include "merger/alignment.h"

/* Fails, saying which steps there are, if the range selects none. If steps are chosen in a job that
 * marks none, the inferred ones are written into its summaries and calls. */
bool step_choice_apply(struct alignment *alignment, const struct step_range *range,
                       struct error *error);
