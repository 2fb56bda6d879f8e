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

struct comparison {
    const struct analysis *runs[SIDE_COUNT];
    bool by_step; /* both have steps; if not, the fields below are empty */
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

/* The change in steps per second, as a share; NAN without steps. */
double comparison_speed_change(const struct comparison *comparison);
