/* Writes one rank's events as packets of a Perfetto trace. It holds the rank's slices in memory,
 * since their begins and ends must be written in the order in which they nest. */
#pragma once

#include "base/tasks/thread_pool.h"

/* Takes a rank_plan, and sends the output in chunks. */
extern const struct task_kind perfetto_task;
