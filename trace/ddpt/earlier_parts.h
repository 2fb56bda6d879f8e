/* What a later part of a recording tells of those before it: see rank_format_parts.h. Both
 * functions return false for a record that is impossible. */
#pragma once

#include "trace/ddpt/rank_reading.h"

/* If the reading began with this part, the carried records go to `take`. */
bool earlier_parts_take_carried(struct rank_reading *reading, const struct record *carried,
                                bool (*take)(struct rank_reading *, const struct record *));

bool earlier_parts_take_history(struct rank_reading *reading, const struct record *record);
