/* The result that every view of a report shows. Times are nanoseconds, or UNKNOWN. */
#pragma once

#include "analysis/copies.h"
#include "analysis/earlier_steps.h"
#include "analysis/excess/judged.h"
#include "analysis/findings/finding.h"
#include "analysis/gpu_health.h"
#include "analysis/hang/hang.h"
#include "analysis/unjudged_steps.h"
#include "analysis/unmatched.h"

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
enum inconclusive_reason {
    REASON_NONE,
    REASON_SINGLE_RANK,
    REASON_FEW_COLLECTIVES,
    REASON_MISSING_MEMBERS,
    REASON_CLOCKS,
    REASON_PIPELINE,
    REASON_GROUPS,
    REASON_UNTIMED,
    REASON_DAMAGE,
    REASON_COMM_KERNELS,
    REASON_UNJUDGED_STEPS,
    REASON_UNMATCHED_TIME,
    REASON_SILENCE,
    REASON_CRASH,
    REASON_NO_CALL_TIMES,
    REASON_OPEN_CALL,
};

struct rank_result {
    const struct rank_summary *summary;
    /* Over the matched collectives and send/recv pairs; UNKNOWN for a rank that is in none. */
    int64_t wait, exposed_wait, transfer, caused_wait, last_arrivals;
    /* Over all its own calls, so known even without peers. */
    int64_t call_count, unmatched, time_in_calls, compute, step_count, step_time;
    int64_t calls_alone, time_in_steps; /* the first are in groups of one */
    bool has_calls;                     /* or sends or receives, in any step */
    struct breakdown usual_step;        /* the mean of the judged steps; zeroes if it has none */

    int64_t clock_offset, clock_uncertainty;
    double clock_drift_ppm; /* NAN when the data does not show it */
    enum clock_source clock_source;
    struct gpu_health gpu;
};

struct worst_collective {
    const struct collective *collective;
    int last_rank;
    int64_t time;     /* of the last arrival, from the start of the job's window */
    int64_t skew;     /* the longest wait */
    int64_t transfer; /* from the last arrival to the last end */
};

struct analysis {
    const struct job *job;
    const struct alignment *alignment;
    struct step_range steps;
    int64_t start; /* of the job's window */
    size_t matched, unmatched, matched_p2p, steps_with_calls;
    struct unmatched_calls others_unmatched;
    VEC(struct rank_result) ranks; /* by rank index */
    VEC(struct worst_collective) worst;
    struct step_table table;
    struct breakdown *cells; /* laid out like the table's spans */
    int64_t *lateness; /* likewise: own time beyond the median peer's, from 0 up; or UNKNOWN */
    struct traffic traffic;

    struct judged judged;
    struct unjudged_steps unjudged;
    struct findings findings;
    struct stall stall;

    enum verdict verdict;
    enum inconclusive_reason reason;
    straggler_vec stragglers; /* the named ones, borrowed from the findings */
    int64_t gain;             /* with them fixed; 0 if no rank is at fault; or UNKNOWN */
    struct hang hang;
    struct crash crash;
    struct earlier_steps earlier;
    struct gpu_health usual_gpu; /* the median of the ranks that are not named */

    /* Of a long run, whose events are not at hand: see detail.h. Otherwise NULL and empty. */
    struct windows *windows;
    struct copies copies;
    size_t steps_in_entry;
};

#define DEFAULT_HANG_AFTER (60 * SECOND)

/* The result borrows from the alignment and its job, and adds to the job's warnings. */
void analysis_run(struct analysis *analysis, const struct alignment *alignment,
                  const struct step_range *steps, int64_t hang_after);
/* Fills in only the step table, the cells, the mean steps and the lateness. These need nothing that
 * summary_needs.skips_causes leaves out. */
void analysis_of_steps(struct analysis *analysis, const struct alignment *alignment,
                       const struct step_range *steps);
void analysis_free(struct analysis *analysis);

/* The stages of those two, for long runs. The second or the third fills in `set`, which the caller
 * frees. The last looks at how the run ends, and warns. */
void analysis_start(struct analysis *analysis, const struct alignment *alignment,
                    const struct step_range *steps);
void analysis_measure_steps(struct analysis *analysis, struct step_set *set);
void analysis_diagnose(struct analysis *analysis, struct step_set *set,
                       const struct suspects *suspects);
void analysis_conclude(struct analysis *analysis, int64_t hang_after);

/* The mean step without the stragglers, or UNKNOWN. */
int64_t analysis_what_if_step(const struct analysis *analysis);

/* What throughput would gain, as a share of the measured one; NAN if it is not known. */
double analysis_throughput_gain(const struct analysis *analysis);

/* The number of the step that a slice stands for. */
static inline int64_t analysis_judged_step(const struct analysis *analysis, size_t slice)
{
    return analysis->table.steps.items[analysis->table.judged.items[slice]].number;
}

/* The last, where it stands for several. */
static inline int64_t analysis_last_judged_step(const struct analysis *analysis, size_t slice)
{
    return job_step_last(&analysis->table.steps.items[analysis->table.judged.items[slice]]);
}

/* How many judged steps share an entry of the table. */
static inline size_t analysis_resolution(const struct analysis *analysis)
{
    return analysis->steps_in_entry ? analysis->steps_in_entry : 1;
}

/* A time over the judged steps, for one of them; UNKNOWN without steps. */
static inline int64_t analysis_per_step(const struct analysis *analysis, int64_t time)
{
    return analysis->judged.steps && time != UNKNOWN ? time / (int64_t)analysis->judged.steps
                                                     : UNKNOWN;
}

/* When a judged step began, on the common clock. */
int64_t analysis_step_start(const struct analysis *analysis, size_t judged_step);

/* NULL for a rank that is not named. The caller frees the array. */
const struct straggler **analysis_stragglers_by_rank(const struct analysis *analysis);

const char *verdict_name(enum verdict verdict);
