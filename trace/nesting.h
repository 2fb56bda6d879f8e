/* Viewers need the slices of a track to nest. Those that overlap in part get extra tracks. */
#pragma once

#include "base/names.h"

struct slice {
    int64_t start, end;
    uint32_t order;       /* the caller's */
    uint32_t extra_track; /* from 1; or 0 */
};
typedef VEC(struct slice) slice_vec;

/* Sorts them, outermost first, and sets their extra tracks. */
void nesting_arrange(slice_vec *slices);
