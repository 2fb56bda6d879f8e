/* Periods of steps in memory: merging them, and their records. See rank_format_parts.h. */
#pragma once

#include "base/numbers.h"
#include "trace/format/rank_codec.h"
#include "trace/format/rank_format_parts.h"

/* Any number of microseconds up to this fits in nanoseconds, with room for a sum. */
#define MOST_IN_PERIOD (INT64_MAX / MICROSECOND / 2)

/* Times are microseconds. */
struct period {
    int64_t position, count;
    int64_t start, end, length;
    int64_t in_calls, input, gc, paused, untimed;
    int64_t longest, longest_position, longest_in_calls, longest_paused;
};

typedef VEC(struct period) period_vec;

/* Periods with one key are merged, so that all ranks cut theirs at the same steps. Step 0, with
 * the start-up in it, stays alone. */
static inline int64_t period_key(const struct period *period, int level)
{
    return period->position ? (period->position >> level) + 1 : 0;
}

/* Appends it, or merges it into the last one. */
void periods_add(period_vec *periods, const struct period *period, int level);

/* Merges at the lowest level from `level` on that leaves at most `most`, and returns that. */
int periods_coarsen(period_vec *periods, int level, size_t most);

/* A RECORD_HISTORY without its fields. Its text is in `nested`, which must start empty. */
struct record periods_encode(const period_vec *periods, struct chunk_builder *nested);

/* Appends those of a RECORD_HISTORY. False from the first that is impossible, or past `most`. */
bool periods_decode(const struct record *history, size_t most, period_vec *periods);
