/* Sums of times that cannot overflow. Only damaged times come near the limits. */
#pragma once

#include "base/numbers.h"

/* Neither the term nor the result exceeds `limit`, which is at most MAX_TIME. */
static inline int64_t add_clamped(int64_t sum, int64_t term, int64_t limit)
{
    return min64(sum + min64(term, limit), limit);
}
