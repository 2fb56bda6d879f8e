/* The job's steps, and when each rank's device worked on each. Without steps there is one period
 * in their place. */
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

struct period {
    int64_t number;
    int64_t length; /* the mean over the ranks that are present */
    size_t ranks, arrivals;
    int64_t shortest, longest; /* of the ranks' stays */
    size_t longest_slot;
    bool follows; /* straight on the one before */
    bool chosen;  /* by --steps */
    bool is_start_up;
    bool is_unsampled; /* some rank's kernels were not recorded */
    bool judged;       /* chosen, and none of those two, nor a ragged edge */
};

/* One rank in one period. A GPU runs behind its host, so the two have times of their own. */
struct stay {
    struct interval device, host;
};

static inline bool stay_is_present(const struct stay *stay)
{
    return stay->device.end > stay->device.start;
}

struct timetable {
    enum step_source source;
    VEC(struct period) periods;
    struct stay *stays; /* slot by slot. An absent one is empty, and keeps the order of times */
    index_vec judged;
    size_t warm_up, unsampled; /* steps */
};

/* `waits` is by slot. */
void timetable_make(struct timetable *table, const struct alignment *alignment,
                    const arrival_vec *arrivals, const struct rank_waits *waits,
                    const struct step_range *range);
void timetable_free(struct timetable *table);

static inline const struct stay *timetable_stay(const struct timetable *table, size_t slot,
                                                size_t period)
{
    return &table->stays[slot * table->periods.count + period];
}

#define NO_PERIOD SIZE_MAX
size_t timetable_period_at(const struct timetable *table, size_t slot, int64_t time);

/* That in which the last member's call began. */
static inline size_t timetable_period_of(const struct timetable *table,
                                         const struct arrival *arrival)
{
    return timetable_period_at(table, arrival_slot(arrival), arrival->time);
}

const char *step_source_name(enum step_source source);
