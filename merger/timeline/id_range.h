/* Ids that are unique across ranks, though no rank knows how many the others will need. Each rank
 * has a range of its own, in rank order. Beyond it, the ranks take the spare ids round-robin. */
#pragma once

#include <stdint.h>

struct id_range {
    int64_t first, count;
    int64_t spare, stride;
};

static inline int64_t id_range_at(const struct id_range *range, int64_t index)
{
    return index < range->count ? range->first + index
                                : range->spare + (index - range->count) * range->stride;
}

/* So many indices from 2^31 on have ids that a double holds exactly. */
static inline int64_t id_range_spread(const struct id_range *range)
{
    return (INT64_C(1) << 52) / range->stride;
}

/* Advances to the next rank's range. */
static inline void id_range_advance(struct id_range *range)
{
    range->first += range->count;
    range->spare++;
}
