/* The slices of a file that a JSON viewer would drop or nest wrongly if they were written as they
 * come. Events come in any order, so they must be known before the writing starts. */
#pragma once

#include "trace/event.h"
#include "trace/nesting.h"

struct overlap {
    uint32_t extra_track; /* as in struct slice */
    bool comes_early;     /* before a longer one with the same start, which must be written first */
};

struct overlaps { /* all zeroes is not yet known */
    bool is_known;
    struct names keys;
    VEC(struct overlap) list;
};

struct overlap_finder { /* all zeroes is empty */
    struct names track_keys;
    VEC(slice_vec) tracks;
    uint64_t latest_key;
    slice_vec *latest;
};

/* Give it every event of the file, in order. */
void overlap_finder_add(struct overlap_finder *finder, const struct trace_event *event);
/* Frees the finder. */
struct overlaps overlap_finder_finish(struct overlap_finder *finder);

/* Zeroes for an event that fits. A flow goes with the slice that starts when it does. */
struct overlap overlaps_look_up(const struct overlaps *overlaps, uint64_t track_key,
                                const struct trace_event *event);

void overlaps_free(struct overlaps *overlaps);
