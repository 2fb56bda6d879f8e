/* Writes one rank's events as elements of a Chrome JSON trace, with commas only between them. */
#pragma once

#include "base/tasks/thread_pool.h"
#include "merger/timeline/rank_plan.h"

/* Takes a rank_plan, and the overlays as its context. Sends the output in chunks. Where they are
 * cut depends on the rank's events alone. */
extern const struct task_kind chrome_task;
