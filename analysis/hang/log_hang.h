/* The rules for a log (HAS_FAILURES_ONLY). It has no members of groups and no peers, so who waits
 * for whom is not known. But a hang spreads to all who wait, and they say so in time. What is left
 * are the ranks that do not. docs/logs.md has the rules. */
#pragma once

#include "analysis/hang/hang.h"

/* As hang_find, but for the stacks. */
struct hang log_hang_find(const struct job *job, const struct hang_request *request,
                          struct crash *crash);

/* The calls that timed out: of each group, the first. In log_calls.c. */
stuck_call_vec log_calls_find(const struct job *job);
