#include "trace/nesting.h"

#include "base/numbers.h"
#include "base/sort.h"

static inline int outermost_first(const void *a, const void *b)
{
    const struct slice *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(right->end, left->end);
}

static bool take_if_it_nests(int64_vec *open_until, const struct slice *slice)
{
    while (open_until->count && VEC_LAST(*open_until) <= slice->start)
        open_until->count--;
    if (open_until->count && VEC_LAST(*open_until) < slice->end)
        return false;
    VEC_PUSH(*open_until, slice->end);
    return true;
}

void nesting_arrange(slice_vec *slices)
{
    VEC(int64_vec) tracks = {0};
    VEC_SORT_INLINE(*slices, outermost_first);
    VEC_EACH (slice, *slices) {
        for (slice->extra_track = 0;; slice->extra_track++) {
            if (slice->extra_track == tracks.count)
                VEC_PUSH(tracks, (int64_vec){0});
            if (take_if_it_nests(&tracks.items[slice->extra_track], slice))
                break;
        }
    }
    VEC_EACH (track, tracks)
        free(track->items);
    VEC_FREE(tracks);
}
