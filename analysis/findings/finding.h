/* What slows the job. A detector proposes each finding, and the replay gives its gain. */
#pragma once

#include "analysis/findings/shortlist.h"
#include "analysis/findings/straggler.h"
#include "analysis/steps/judged.h"
#include "analysis/steps/traffic.h"

/* One row for each kind of finding: the kind, its detector, and whether that compares ranks. They
 * run in this order. One that compares ranks is skipped where the matching cannot be trusted, and
 * its findings are withdrawn if the files are too damaged or the job hangs. */
#define DETECTORS(X)                                                                               \
    X(FINDING_SLOW_RANK, slow_rank_detect, true)                                                   \
    X(FINDING_PIPELINE_STAGE, pipeline_stage_detect, true)                                         \
    X(FINDING_STALL, stall_detect, false)                                                          \
    X(FINDING_SLOW_LINK, slow_link_detect, false)                                                  \
    X(FINDING_JITTER, jitter_detect, true)                                                         \
    X(FINDING_EXPOSED_TRANSFER, exposed_transfer_detect, true)

#define AS_FINDING_KIND(kind, detect, compares_ranks) kind,
enum finding_kind {
    DETECTORS(AS_FINDING_KIND)
};

struct slow_link {
    const struct communicator *comm;
    int64_t transfer, usual_transfer; /* its own, and that of groups which make the same calls */
};

struct finding {
    /* Set by the detector. */
    int_vec ranks;      /* the ranks to look at, by number; empty for the whole job */
    int64_t cost;       /* the time that it is seen to take, which need not be what a fix gains */
    struct what_if fix; /* what would put it right; no edits if the replay cannot model that */

    /* Set by findings_detect. */
    enum finding_kind kind;
    int64_t gain; /* in the judged time, with the fix; UNKNOWN without a fix or a prediction */

    /* Evidence of single kinds; zeroes in the others. */
    straggler_vec stragglers; /* FINDING_SLOW_RANK: worst first */
    struct arrival arrival;   /* FINDING_STALL: the late one */
    struct slow_link link;    /* FINDING_SLOW_LINK */
};
typedef VEC(struct finding) finding_vec;

/* All that a detector sees. */
struct detector_input {
    const struct step_set *set;
    const struct judged *judged;
    const struct traffic *traffic;
    const struct shortlist *shortlist; /* empty unless ranks can be compared */
    struct replay *replay;             /* for a detector that decides by gains */
    const finding_vec *earlier;        /* what the rows above have found */
};

/* Adds its findings, worst first, to `found`, which starts empty. */
typedef void detector(const struct detector_input *input, finding_vec *found);

#define AS_DETECTOR_DECLARATION(kind, detect, compares_ranks) detector detect;
DETECTORS(AS_DETECTOR_DECLARATION)

/* Runs the table and replays each fix. The findings are in the table's order. Returns whether the
 * clocks' uncertainty kept a rank from being considered. */
bool findings_detect(finding_vec *findings, const struct step_set *set, const struct judged *judged,
                     const struct traffic *traffic, bool can_compare_ranks);

/* Borrowed, until a finding is withdrawn. */
finding_vec findings_of(const finding_vec *findings, enum finding_kind kind);

/* NULL if there is none. */
const struct finding *findings_first(const finding_vec *findings, enum finding_kind kind);

bool findings_has_slow_link(const finding_vec *findings, const struct communicator *comm);

void findings_withdraw(finding_vec *findings, enum finding_kind kind);
/* Withdraws those of every detector that compares ranks. */
void findings_withdraw_comparisons(finding_vec *findings);
void findings_free(finding_vec *findings);
