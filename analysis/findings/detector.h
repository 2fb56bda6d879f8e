/* What a detector sees, and the helpers that detectors share. */
#pragma once

#include "analysis/findings/finding.h"
#include "analysis/steps/thresholds.h"

struct detector_input {
    const struct measures *measures;
    const struct step_set *set;
    const struct stragglers *stragglers;
    const struct named_ranks *named;
    const struct links *links;
    const finding_vec *earlier; /* what the rows above have found */
};

/* Fills in `finding` and returns true, or leaves it alone. Each piece of time belongs to one
 * finding, so a fix for the whole job leaves the excess of a slow rank or link in place. */
typedef bool detector(const struct detector_input *input, struct finding *finding);

/* One row for each: the kind, the detector, what it needs, and whether the waits can check its
 * replay. They run in this order. */
#define REPLAYED_DETECTORS(X)                                                                      \
    X(FINDING_SLOW_RANK, slow_rank_detect, NEEDS_SOME_PEERS, true)                                 \
    X(FINDING_STALL, rank_stall_detect, NEEDS_SOME_PEERS, true)                                    \
    X(FINDING_PIPELINE_STAGE, pipeline_stage_detect, NEEDS_SOME_PEERS, false)                      \
    X(FINDING_PIPELINE_BUBBLE, pipeline_bubble_detect, NEEDS_ALL_PEERS, false)                     \
    X(FINDING_IMBALANCE, imbalance_detect, NEEDS_SOME_PEERS, true)                                 \
    X(FINDING_GC, gc_detect, NEEDS_OWN_TIMES, true)                                                \
    X(FINDING_INPUT, input_detect, NEEDS_OWN_TIMES, true)                                          \
    X(FINDING_LAUNCH, launch_detect, NEEDS_OWN_TIMES, false)                                       \
    X(FINDING_SLOW_LINK, slow_link_detect, NEEDS_ALL_PEERS, false)                                 \
    X(FINDING_EXPOSED_TRANSFER, exposed_transfer_detect, NEEDS_ALL_PEERS, false)                   \
    X(FINDING_EXPOSED_TRANSFER, exposed_copies_detect, NEEDS_OWN_TIMES, true)                      \
    X(FINDING_JITTER, jitter_detect, NEEDS_SOME_PEERS, true)

/* These run once the others have their gains, and take what those leave unexplained. */
#define LATER_DETECTORS(X)                                                                         \
    X(FINDING_SLOWDOWN, slowdown_detect, NEEDS_OWN_TIMES, false)                                   \
    X(FINDING_STALL, job_stall_detect, NEEDS_OWN_TIMES, false)                                     \
    X(FINDING_STALL, unsampled_stall_detect, NEEDS_OWN_TIMES, false)

#define AS_DETECTOR_DECLARATION(kind, detect, needs, is_checked) detector detect;
REPLAYED_DETECTORS(AS_DETECTOR_DECLARATION)
LATER_DETECTORS(AS_DETECTOR_DECLARATION)

/* Sets the cause and the evidence of a slowdown, or of a stall of all ranks, from the steps that
 * have a gain and those that have none. */
void slow_steps_explain(const struct measures *measures, struct finding *finding);

/* By rank index: the mean of each. The caller frees it. */
double *detector_means(const struct measures *measures, enum measure measure);

/* The mean of those, and the largest. */
double detector_mean(const struct measures *measures, enum measure measure);
double detector_largest(const struct measures *measures, enum measure measure);

/* Whether a time per step is large enough to be worth a replay. */
bool detector_may_matter(const struct measures *measures, double time);

/* The ranks of a stage that are not slow within it. The caller frees it. */
int_vec detector_sound_ranks(const struct detector_input *input, const int_vec *stage);

/* Sets the finding's stragglers, and from them its ranks and figures. Takes over the list. */
void detector_take_stragglers(const struct detector_input *input, struct finding *finding,
                              straggler_list list);

/* The names of those kinds (a bit for each) whose time differs most between two sets of steps, on
 * the median rank. With `other` NULL, those with the most time. The caller frees it. */
evidence_vec detector_evidence(const struct step_set *set, unsigned kinds, const index_vec *own,
                               const index_vec *other);
/* The same from profiles that the caller has. */
evidence_vec detector_evidence_in(const struct step_set *set, unsigned kinds,
                                  const struct names *names, const profile *own,
                                  const profile *other);
