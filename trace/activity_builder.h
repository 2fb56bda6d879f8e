/* Collects one file's events, which come in any order, and sums them up into its activity. */
#pragma once

#include "trace/summary.h"

void activity_builder_add(struct rank_summary *summary, const struct trace_event *event);

/* For light detail, which has only the sums of a step's kernels or copies. */
void activity_builder_add_total(struct rank_summary *summary, enum total_kind kind,
                                struct text name, int64_t step, int64_t count, int64_t duration);

/* When the launch with that correlation began, or UNKNOWN. Sort first, after the last event. */
void activity_builder_sort_launches(struct rank_summary *summary);
int64_t activity_builder_launch_time(const struct rank_summary *summary, int64_t correlation);

/* Needs the summary's steps and calls in order. Frees the builder. */
void activity_builder_finish(struct rank_summary *summary);
void activity_builder_free(struct activity_builder *builder);

/* As overruns_cut. Call it before summary_finish. */
bool activity_builder_cut_overruns(struct rank_summary *summary, string_vec *warnings);
