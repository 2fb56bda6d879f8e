/* Searches that start where the last one ended, for loops that move through time. */
#pragma once

#include "base/intervals.h"
#include "base/numbers.h"

/* Like VEC_PARTITION, in a time that grows with the distance from `*hint`, which it updates. */
#define VEC_PARTITION_NEAR(item, vec, hint, condition)                                             \
    ({                                                                                             \
        size_t low_ = 0, high_ = (vec).count, at_ = *(hint);                                       \
        for (size_t reach_ = 1; low_ < high_; reach_ *= 2) {                                       \
            at_ = at_ >= low_ && at_ < high_ ? at_ : low_ + (high_ - low_) / 2;                    \
            __auto_type(item) = (vec).items + at_;                                                 \
            if (condition) {                                                                       \
                low_ = at_ + 1;                                                                    \
                at_ += reach_;                                                                     \
            } else {                                                                               \
                high_ = at_;                                                                       \
                at_ -= reach_;                                                                     \
            }                                                                                      \
        }                                                                                          \
        *(hint) = low_ - (low_ && low_ == (vec).count);                                            \
        low_;                                                                                      \
    })

/* As intervals_uncovered. */
static inline int64_t intervals_uncovered_near(const interval_set *set, struct interval span,
                                               size_t *hint)
{
    if (span.end <= span.start)
        return 0;
    int64_t length = span.end - span.start;
    for (size_t i = VEC_PARTITION_NEAR(each, *set, hint, each->end <= span.start);
         i < set->count && set->items[i].start < span.end; i++)
        length -= min64(span.end, set->items[i].end) - max64(span.start, set->items[i].start);
    return length;
}
