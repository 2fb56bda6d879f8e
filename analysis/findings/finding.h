/* What slows the job. A detector proposes each finding, and the replay gives its gain. */
#pragma once

#include "analysis/excess/sizes.h"
#include "analysis/findings/links.h"
#include "analysis/findings/stragglers.h"
#include "analysis/where/host_load.h"
#include "analysis/where/where.h"

#define FINDING_KINDS(X)                                                                           \
    X(FINDING_SLOW_RANK, "slow_rank")                                                              \
    X(FINDING_STALL, "stall")                                                                      \
    X(FINDING_IMBALANCE, "imbalance")                                                              \
    X(FINDING_GC, "gc")                                                                            \
    X(FINDING_PIPELINE_STAGE, "pipeline_stage")                                                    \
    X(FINDING_PIPELINE_BUBBLE, "pipeline_bubble")                                                  \
    X(FINDING_INPUT, "input")                                                                      \
    X(FINDING_LAUNCH, "launch")                                                                    \
    X(FINDING_EXPOSED_TRANSFER, "exposed_transfer")                                                \
    X(FINDING_SLOW_LINK, "slow_link")                                                              \
    X(FINDING_SLOWDOWN, "slowdown")                                                                \
    X(FINDING_JITTER, "jitter")

enum finding_kind {
    FINDING_KINDS(AS_ENUMERATOR) FINDING_KIND_COUNT
};

/* What a finding rests on. Each includes those before it. */
enum finding_needs {
    NEEDS_OWN_TIMES,  /* which a single rank has */
    NEEDS_SOME_PEERS, /* to compare it with */
    NEEDS_ALL_PEERS,  /* since the wait for a rank that is not seen would pass for it */
};

/* Where the time goes, of one straggler or of the job: in the code, and on the machine. */
struct site {
    struct where where;
    struct host_load host;
    struct network_load network;
};
#define MAX_SITES 8

struct finding {
    enum finding_kind kind;
    int_vec ranks; /* the ranks to look at, by number, ascending; empty for the whole job */
    enum cause cause;
    /* A detector sets the gain by the waits or the steps. With a fix, the replay's replaces it. */
    struct what_if fix;
    struct what_if base;     /* what the fix is measured from, if not the job as it ran */
    struct what_if cautious; /* a fix that gains less, for the lower bound; or no change */
    int64_t unmodelled;      /* what the fix may gain beyond the replay, over the judged time */
    struct gain gain;

    /* Set by findings_detect. */
    enum finding_needs needs;
    int64_t doubted_gain;     /* the replay's, where the waits contradict it; or UNKNOWN */
    size_t onset;             /* the judged step with which it began; 0 if not midway */
    int64_t gain_since_onset; /* per step */
    VEC(struct site) sites;   /* for its first stragglers, or one, or none; the first is its own */

    /* The evidence. Times are per step, and docs/findings.md says what each is for each kind. */
    int64_t own, usual; /* the time at issue, and what it is compared with; each may be UNKNOWN */
    double *by_rank;    /* by rank index: the time at issue */
    double count;       /* of what it is about: collections, kernels, stages, pauses; or NAN */
    evidence_vec evidence;
    straggler_list stragglers; /* worst first */
    struct size_fit sizes;     /* FINDING_IMBALANCE */
    int64_t cautious_gain;     /* of that fix, over the judged time; or 0 */
    int64_t bubble;            /* FINDING_PIPELINE_STAGE: the gain of the bubble, or 0 */
    size_t unsampled_steps; /* FINDING_STALL: the steps that it was found in, if not the judged */
    const char *host;       /* FINDING_SLOW_LINK: the one that all slow groups share, or NULL */
};
typedef VEC(struct finding) finding_vec;

struct findings {
    finding_vec list; /* largest gain first */
    struct stragglers stragglers;
    struct links links;
    /* From replay_as_measured. */
    int64_t *host_times;
    bool hosts_may_wait;
};

/* `available` is what the files and their matching can support. `suspects` is as in struct
 * measures. Adds to the job's warnings. */
void findings_detect(struct findings *findings, const struct step_set *set,
                     const struct traffic *traffic, enum finding_needs available,
                     const struct suspects *suspects);

/* For the findings of a long run, which are put together from its windows'. */
struct finding finding_empty(enum finding_kind kind, enum finding_needs needs);
void finding_free(struct finding *finding);
void findings_drop_minor(finding_vec *list, const struct measures *measures);
/* Drops minor ones too, dates the rest, and puts the largest gain first. */
void findings_settle(finding_vec *list, const struct measures *measures);

/* What the gain is a share of: the judged time, with the pauses that those steps lack. */
static inline int64_t finding_whole_time(const struct finding *finding, int64_t judged_time)
{
    return judged_time + (finding->unsampled_steps ? finding->gain.value : 0);
}

/* The one for a straggler's place in the finding's list; an empty one if there is none. */
const struct site *finding_site(const struct finding *finding, size_t index);

/* NULL if there is none. */
const struct finding *findings_first(const finding_vec *list, enum finding_kind kind);

/* Withdraws what needs that much or more. */
void findings_withdraw(struct findings *findings, enum finding_needs needs);
void findings_free(struct findings *findings);

const char *finding_kind_name(enum finding_kind kind);
