/* Writes one rank's events as packets of a Perfetto trace. */
#pragma once

#include "base/tasks/thread_pool.h"

/* Takes a rank_plan, and the overlays as its context. Sends the output in chunks. */
extern const struct task_kind perfetto_task;
