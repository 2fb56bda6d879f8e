/* The one test of evidence: which members of a group take longer than the others by more than the
 * group's own noise explains. Members are ranks, pipeline stages or communicators. */
#pragma once

#include "analysis/excess/timing.h"
#include "base/stats.h"

/* One time for each member and slice of the run. */
struct time_table {
    size_t members, slices;
    double *cells;          /* member by member; NAN where it is not known */
    const int64_t *numbers; /* by slice: that of its step; NULL if the slices are no steps */
    double slice_length;    /* the usual one */
    double least_noise;     /* by which equal members differ */
    double looks;           /* how many series the whole job has tested, these among them */
};

enum shift_kind {
    SHIFT_NONE,
    SHIFT_LONE,     /* a few pauses, far longer than any peer's */
    SHIFT_REPEATED, /* steady, in a stretch, periodic, or in more than its share of the bursts */
};

struct shift {
    enum shift_kind kind;
    bool is_plain; /* nearly always by PLAIN_EXCESS, so it needs no other support */
    double level;  /* the excess from which a slice counts as late: half its usual one */
    double total;  /* of the excess in those slices */
};

/* Returns one for each member. The caller frees it. */
struct shift *significance_test(const struct time_table *table);

/* The same, for SHIFT_LONE, which the first does not give. */
struct shift *significance_test_lone_pauses(const struct time_table *table);

/* The same, for a group in which most members are slow and so set the median: if at least
 * `fast_share` of them are steadily faster than the rest, the rest are slow. */
struct shift *significance_test_majority(const struct time_table *table, double fast_share);
