/* Collects one file's events, which come in any order, and sums them up into its activity. */
#pragma once

#include "trace/stretch.h"
#include "trace/summary.h"

void activity_builder_add(struct rank_summary *summary, const struct trace_event *event);

/* For light detail, which has only the sums of a step's kernels or copies. */
void activity_builder_add_total(struct rank_summary *summary, enum total_kind kind,
                                struct text name, int64_t step, int64_t count, int64_t duration);

/* Adds the lists of events that it keeps. */
void activity_builder_shelve(struct rank_summary *summary, struct shelf *shelf);

/* Whether any so far has taken time. */
bool activity_builder_has_kernels(const struct rank_summary *summary);

/* Whether over 1% of the kernels lack a launch, in a file that has operators. Count first. */
void activity_builder_count_lost_launches(struct rank_summary *summary,
                                          const struct stretch *stretch);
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

/* As overruns_cut, before the stretch is finished. The second returns whether any was cut. */
void activity_builder_cut_overruns(struct rank_summary *summary, const struct stretch *stretch);
bool activity_builder_warn_of_overruns(struct rank_summary *summary, string_vec *warnings);

/* Ties kernels to their launches, and puts the host and the GPU on one clock. Needs the summary's
 * compute finished. */
void activity_builder_tie_launches(struct rank_summary *summary, const struct stretch *stretch);

/* Comes after that, and needs the summary's steps and calls in order. */
void activity_builder_sum(struct rank_summary *summary, const struct stretch *stretch);

/* False if the survey must be made again, as it has found that the GPU's clock is off. */
bool activity_builder_end_survey(struct rank_summary *summary);

/* The most by which the correction of that clock moves a time. */
int64_t activity_builder_greatest_shift(struct rank_summary *summary);

void activity_builder_free(struct activity_builder *builder);
