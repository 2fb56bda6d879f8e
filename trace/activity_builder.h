/* Collects one file's events, which come in any order, and sums them up into its activity. */
#pragma once

#include "trace/summary.h"

void activity_builder_add(struct rank_summary *summary, const struct trace_event *event);

/* For light detail, which has only the sums of a step's kernels or copies. */
void activity_builder_add_total(struct rank_summary *summary, enum total_kind kind,
                                struct text name, int64_t step, int64_t count, int64_t duration);

/* Whether over 1% of the kernels lack a launch, in a file that has operators. */
bool activity_builder_lacks_launches(struct rank_summary *summary);

/* For a lost launch that came at about the end of `lead_up`, which is part of an operator. */
void activity_builder_add_guessed_launch(struct rank_summary *summary, int64_t correlation,
                                         struct interval lead_up);

/* For a call on the device that has no launch. Its issue is then guessed, if others have theirs. */
void activity_builder_add_unlaunched_call(struct rank_summary *summary, int64_t correlation,
                                          int64_t start);

/* When the launch with that correlation began, or UNKNOWN. Sort first, after the last event. */
void activity_builder_sort_launches(struct rank_summary *summary);
int64_t activity_builder_launch_time(const struct rank_summary *summary, int64_t correlation);

/* Ties kernels to their launches, and puts the host and the GPU on one clock. Needs the summary's
 * compute finished. */
void activity_builder_tie_launches(struct rank_summary *summary);

/* Comes after that, and needs the summary's steps and calls in order. Frees the builder. */
void activity_builder_finish(struct rank_summary *summary);
void activity_builder_free(struct activity_builder *builder);

/* As overruns_cut. Call it before summary_finish. */
bool activity_builder_cut_overruns(struct rank_summary *summary, string_vec *warnings);
