/* Samples the stacks of one rank and of its workers, from outside. It runs in the recorder. */
#pragma once

#include <sys/types.h>

#include "collector/config/config.h"
#include "trace/format/rank_format_stacks.h"

struct sampler;

/* The process need not be Python, or not yet. NULL if sampling is off or cannot start. */
struct sampler *sampler_start(pid_t pid, const struct record_config *config);

/* While that Python thread lives, it counts as the main thread. The id is as the job sees it. */
void sampler_follow_thread(struct sampler *sampler, int64_t tid);

/* Hands over new definitions, samples and notes, with monotonic times. `last_progress` is when the
 * rank last wrote to its ring, by which it is taken to be stuck. */
void sampler_collect(struct sampler *sampler, int64_t last_progress,
                     void (*accept)(void *context, struct record *record), void *context);

void sampler_stop(struct sampler *sampler);
