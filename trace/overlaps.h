/* The slices of a file that a JSON viewer would drop or nest wrongly if they were written as they
 * come. Events come in any order, so they must be known before the writing starts. */
#pragma once

#include "trace/event.h"

struct overlap {
    int64_t event;        /* its place among all events of the file, from 0 */
    uint32_t extra_track; /* from 1, for one that overlaps another in part; or 0 */
    bool comes_early;     /* before a longer one with the same start, which must be written first */
};

struct overlaps { /* all zeroes is not yet known */
    bool is_known;
    VEC(struct overlap) list; /* by event */
};

struct overlap_finder { /* all zeroes is empty */
    int64_t events;
    struct overlap_search *search;
};

/* Give it every event of the file, in order. */
void overlap_finder_add(struct overlap_finder *finder, const struct trace_event *event);

/* After the last event: gives the overlaps by event, and then false. A flow goes with the slice
 * that starts when it does. */
bool overlap_finder_next(struct overlap_finder *finder, struct overlap *overlap);

void overlap_finder_free(struct overlap_finder *finder);

/* Frees the finder. They are left unknown if they are too many to keep for every file at once. */
struct overlaps overlap_finder_finish(struct overlap_finder *finder);

void overlaps_free(struct overlaps *overlaps);
