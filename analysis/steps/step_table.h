/* The job's steps, and when each rank worked on each. A job without steps has one entry for its
 * whole run. */
#pragma once

#include "analysis/steps/waits.h"

/* DDP's first two steps size its buckets. They are left out when enough steps remain. */
#define WARM_UP_STEPS 2

#define STEP_SOURCES(X)                                                                            \
    X(STEPS_NONE, "none")                                                                          \
    X(STEPS_MARKED, "marks")                                                                       \
    X(STEPS_INFERRED, "collectives")

enum step_source {
    STEP_SOURCES(AS_ENUMERATOR)
};

struct job_step {
    int64_t number;
    int64_t length; /* the mean over the ranks that are present */
    size_t ranks, arrivals;
    int64_t shortest, longest; /* of the ranks' spans */
    size_t longest_rank_index;
    bool follows; /* it starts where the one before ends, and that is a usual one */
    bool is_own;  /* it belongs to this window of the run */
    bool chosen;  /* and to --steps */
    bool is_cut;  /* --last left out a part of it */
    bool is_start_up;
    bool is_unsampled; /* some rank's kernels were not recorded */
    bool judged;       /* chosen, neither of those two, and no outlier */
    /* An entry for a long run can stand for several steps from `number` on. Its figures are then
     * means of the judged ones, and its spans those of the one in which some rank is latest. */
    size_t more;
    int64_t last_number, worst_number;
};

static inline int64_t job_step_last(const struct job_step *step)
{
    return step->more ? step->last_number : step->number;
}

static inline int64_t job_step_worst(const struct job_step *step)
{
    return step->more ? step->worst_number : step->number;
}

/* One rank in one step. A GPU runs behind its host, so each has its own times. */
struct step_span {
    struct interval device, host;
};

static inline bool step_span_is_present(const struct step_span *span)
{
    return span->device.end > span->device.start;
}

/* A step belongs to the window in which the first rank starts it. */
static inline int64_t step_span_start(const struct step_span *span, enum step_source source)
{
    return source == STEPS_MARKED && span->host.end > span->host.start ? span->host.start
                                                                       : span->device.start;
}

struct step_table {
    enum step_source source;
    VEC(struct job_step) steps;
    /* By rank index, then by step. An absent span is empty, and keeps the times in order. */
    struct step_span *spans;
    index_vec judged;          /* indices into `steps` */
    size_t warm_up, unsampled; /* counts of steps */
};

/* `arrivals` and `waits`, which is by rank index, are those of all steps. */
void step_table_make(struct step_table *table, const struct alignment *alignment,
                     const arrival_vec *arrivals, const struct rank_waits *waits,
                     const struct step_range *range);
void step_table_free(struct step_table *table);

static inline const struct step_span *step_table_span(const struct step_table *table,
                                                      size_t rank_index, size_t step)
{
    return &table->spans[rank_index * table->steps.count + step];
}

/* How many judged steps come before that one of the table. For a judged one, it is its place. */
static inline size_t step_table_judged_before(const struct step_table *table, size_t step)
{
    return VEC_PARTITION(index, table->judged, *index < step);
}

#define NO_STEP SIZE_MAX
/* `hint` is as for VEC_PARTITION_NEAR. */
size_t step_table_step_near(const struct step_table *table, size_t rank_index, int64_t time,
                            size_t *hint);

static inline size_t step_table_step_at(const struct step_table *table, size_t rank_index,
                                        int64_t time)
{
    return step_table_step_near(table, rank_index, time, &(size_t){SIZE_MAX});
}

/* The step in which the last member's call began. */
static inline size_t step_table_step_of(const struct step_table *table,
                                        const struct arrival *arrival)
{
    return step_table_step_at(table, arrival_rank_index(arrival), arrival->time);
}

const char *step_source_name(enum step_source source);
