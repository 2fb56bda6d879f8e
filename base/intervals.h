/* Sets of time intervals. A normal set is sorted, and its intervals do not touch. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct interval {
    int64_t start, end;
};

#define ALL_TIME ((struct interval){INT64_MIN, INT64_MAX})
/* For the next two to start from. */
#define NO_INTERVAL ((struct interval){INT64_MAX, INT64_MIN})

static inline struct interval interval_hull(struct interval a, struct interval b)
{
    return (struct interval){a.start < b.start ? a.start : b.start, a.end > b.end ? a.end : b.end};
}

static inline void interval_include(struct interval *span, int64_t time)
{
    *span = interval_hull(*span, (struct interval){time, time});
}

/* Its end counts too. */
static inline bool interval_holds(struct interval span, int64_t time)
{
    return time >= span.start && time <= span.end;
}

typedef VEC(struct interval) interval_set;

/* Adds [start, end) unless it is empty. The set needs normalising afterwards. */
void intervals_add(interval_set *set, int64_t start, int64_t end);
void intervals_normalise(interval_set *set);

/* These take normal sets. */
void intervals_unite(interval_set *set, const interval_set *more);
void intervals_clip(interval_set *set, struct interval span);
int64_t intervals_length(const interval_set *set);
/* How much of `span` lies outside the set. */
int64_t intervals_uncovered(const interval_set *set, struct interval span);
/* How much of `spans` lies outside the set. */
int64_t intervals_uncovered_sum(const interval_set *set, const interval_set *spans);
/* Adds to `out` the parts of `span` that lie outside the set. */
void intervals_add_gaps(interval_set *out, const interval_set *set, struct interval span);
