/* Names the candidates that are worth fixing, and says why each is slow. */
#pragma once

#include "analysis/excess/cause.h"
#include "analysis/findings/gain.h"

enum fault {
    FAULT_STEADY,
    FAULT_PAUSES,
    FAULT_HEAVY_STAGE, /* that comes from how the model was partitioned */
    FAULT_STAGE_INPUT, /* its stage is the one that loads the job's data */
    FAULT_COUNT
};

struct straggler {
    const struct rank_summary *summary;
    struct candidate candidate;
    enum fault fault;
    struct diagnosis diagnosis;
    int64_t cost; /* how long its peers stand idle for it, or would, over the judged time */
    int64_t gain; /* what it would add to the judged time as the only fault; or UNKNOWN */
    bool with_whole_host;
};
typedef VEC(struct straggler) straggler_vec;
typedef VEC(const struct straggler *) straggler_list;

struct stragglers {
    straggler_vec named; /* worst first */
    /* Slower than their peers, but not named: ranks that paused only rarely, and the ranks of a
     * heavy stage that has several. */
    straggler_vec others;
    int64_t gain;          /* with all the named ones fixed; or UNKNOWN */
    bool is_cut_by_clocks; /* a rank that is seen late is left out, as the clocks may explain it */
};

/* `trusts_replay` is false if it failed its own check. */
struct stragglers stragglers_find(const struct measures *measures, struct replay *replay,
                                  bool trusts_replay);
void stragglers_free(struct stragglers *stragglers);
void straggler_free(struct straggler *straggler);

/* The last stages of that. The first returns whether any was dropped, which changes what the others
 * gain. The second puts the worst first, and notes where a whole host is slow. */
bool stragglers_drop_minor(struct stragglers *stragglers, const struct step_set *set,
                           bool hosts_may_wait);
void stragglers_order(struct stragglers *stragglers, const struct job *job);

/* The named ones, and those that paused. Free it with named_ranks_free. */
struct named_ranks stragglers_by_rank(const struct stragglers *stragglers, size_t rank_count);
void named_ranks_free(struct named_ranks *named);

/* Those with that fault, named or not, worst first. The caller frees the list. */
straggler_list stragglers_with(const struct stragglers *stragglers, enum fault fault);

/* The change that makes those like their peers, and its gain by the waits. */
struct what_if stragglers_fix(const struct measures *measures, const struct named_ranks *named,
                              const straggler_list *list, struct gain *by_waits);
