/* The result that every view of a report shows. Times are nanoseconds, or UNKNOWN. */
#pragma once

#include "analysis/gpu_health.h"
#include "analysis/hang.h"

#define VERDICTS(X)                                                                                \
    X(VERDICT_INCONCLUSIVE, "inconclusive")                                                        \
    X(VERDICT_STRAGGLER, "straggler")                                                              \
    X(VERDICT_ROTATING, "rotating")                                                                \
    X(VERDICT_TRANSFER, "transfer")                                                                \
    X(VERDICT_BALANCED, "balanced")                                                                \
    X(VERDICT_HANG, "hang")

enum verdict {
    VERDICTS(AS_ENUMERATOR)
};

/* Why a verdict is inconclusive. */
enum doubt {
    DOUBT_NONE,
    DOUBT_SINGLE_RANK,
    DOUBT_FEW_COLLECTIVES,
    DOUBT_MISSING_MEMBERS,
    DOUBT_CLOCKS,
    DOUBT_PIPELINE,
    DOUBT_GROUPS,
    DOUBT_UNTIMED,
};

struct rank_result {
    const struct digest *digest;
    /* Over the matched collectives; UNKNOWN for a rank that is in none. */
    int64_t wait, exposed_wait, transfer, caused_wait, last_arrivals;
    /* Over all its own calls, so known even without peers. */
    int64_t call_count, unmatched, time_in_calls, compute, step_count, step_time;

    int64_t clock_offset, clock_uncertainty;
    double clock_drift_ppm; /* NAN when the data does not show it */
    enum clock_source clock_source;
    struct gpu_health gpu;
};

struct straggler {
    const struct digest *digest;
    int64_t cost; /* time that a typical peer stood idle for it, over the judged time */
    int64_t cost_per_step;
    size_t late_slices;
};

struct worst_collective {
    const struct collective *collective;
    int last_rank;
    int64_t time;     /* of the last arrival, from the start of the job's window */
    int64_t skew;     /* the longest wait */
    int64_t transfer; /* from the last arrival to the last end */
};

/* What the verdict rests on. */
struct judged {
    int64_t time, step_time;
    size_t steps, warm_up_steps, collectives;
    size_t slices; /* the steps, or with few steps, equal runs of collectives */
    bool slices_are_steps;
    double wait_share, transfer_share; /* exposed, mean over ranks, of the time */
};

struct analysis {
    const struct job *job;
    size_t matched, unmatched;
    VEC(struct rank_result) ranks; /* by slot */
    VEC(struct worst_collective) worst;

    enum verdict verdict;
    enum doubt doubt;
    struct judged judged;
    VEC(struct straggler) stragglers; /* worst first */
    enum hang_finding hang_finding;
    struct hang hang; /* unless that is HANG_NONE */
    int64_t final_silence;
    struct gpu_health usual_gpu; /* the median of the ranks that are not named */
};

/* The result borrows from the alignment and its job, and adds to the job's warnings. */
void analysis_run(struct analysis *analysis, const struct alignment *alignment,
                  const struct step_range *steps, int64_t hang_after);
void analysis_free(struct analysis *analysis);

const char *verdict_name(enum verdict verdict);
