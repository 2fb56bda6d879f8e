/* Some timers let a task start a little before the one that it waited for has ended. The graph
 * would take the two for independent. */
#pragma once

#include "analysis/replay/rank_tasks.h"

/* If the rank's tasks show such overlaps, ends each earlier task where the later one starts. Needs
 * `work` and `calls`, by start. */
void handovers_trim_overlaps(struct rank_tasks *tasks);
