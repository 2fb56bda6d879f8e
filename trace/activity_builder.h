/* Collects one file's events, which come in any order, and sums them up into its activity. */
#pragma once

#include "trace/summary.h"

void activity_log_add(struct digest *digest, const struct trace_event *event);

/* For light detail, which has only the sums of a step's kernels or copies. */
void activity_log_add_total(struct digest *digest, enum tally_kind kind, struct text name,
                            int64_t step, int64_t count, int64_t duration);

/* When the launch with that correlation began, or UNKNOWN. Sort first, after the last event. */
void activity_log_sort_launches(struct digest *digest);
int64_t activity_log_launch_time(const struct digest *digest, int64_t correlation);

/* Needs the digest's steps and calls in order. Frees the log. */
void activity_log_finish(struct digest *digest);
void activity_log_free(struct activity_log *log);
