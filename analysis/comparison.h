/* What changed between two runs. Ranks are compared by number. */
#pragma once

#include "analysis/analysis.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

struct rank_change {
    int rank;
    size_t rank_indices[SIDE_COUNT];
    int64_t own_time[SIDE_COUNT]; /* in a step */
};

/* Groups of one size are taken together, since their names can change from run to run. */
struct traffic_change {
    enum collective_op op;
    int64_t bytes;
    size_t group_size;
    double calls[SIDE_COUNT];                       /* of one group in a step; 0 if it has none */
    int64_t transfer[SIDE_COUNT], skew[SIDE_COUNT]; /* means of the groups' medians, or UNKNOWN */
};

#define FINDING_FATES(X)                                                                           \
    X(FATE_GONE, "gone")                                                                           \
    X(FATE_NEW, "new")                                                                             \
    X(FATE_KEPT, "kept")                                                                           \
    X(FATE_UNKNOWN, "unknown") /* one run has it, and the other could not have shown it */

enum finding_fate {
    FINDING_FATES(AS_ENUMERATOR) FATE_COUNT
};

/* Two findings are the same if their kind is, and their ranks overlap or both have none. */
struct finding_change {
    enum finding_fate fate;
    const struct finding *in[SIDE_COUNT]; /* NULL for a run that lacks it */
};

struct comparison {
    const struct analysis *runs[SIDE_COUNT];
    VEC(struct finding_change) findings; /* those of the first run in its order, then the rest */
    bool by_step;                        /* both have steps; if not, the fields below are empty */
    struct breakdown usual_step[SIDE_COUNT]; /* the mean over the ranks */
    VEC(struct rank_change) ranks;           /* the largest change first, as in the lists below */
    VEC(struct traffic_change) traffic;
    /* `own` is after, and `other` before. */
    evidence_vec on_typical_rank, on_first_rank;
};

/* The result borrows from both. */
void comparison_make(struct comparison *comparison, const struct analysis *before,
                     const struct analysis *after);
void comparison_free(struct comparison *comparison);

/* The run in which it was last seen. */
static inline enum side finding_change_side(const struct finding_change *change)
{
    return change->in[AFTER] ? AFTER : BEFORE;
}

const char *finding_fate_name(enum finding_fate fate);

/* The change in steps per second, as a share; NAN without steps. */
double comparison_speed_change(const struct comparison *comparison);
