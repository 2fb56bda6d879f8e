/* Ranks can wait for each other in a call that their traces do not hold. That shows as silences
 * which begin at very different times and end together, step after step. docs/clocks.md has the
 * rules. */
#pragma once

#include "merger/alignment.h"

/* Adds a barrier to the summaries for each such wait. If it returns true, it has added a warning,
 * and the alignment's matches point to calls that have moved. */
bool unrecorded_waits_add(const struct alignment *alignment);
