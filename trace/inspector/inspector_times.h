/* When a rank's calls ended, as far as its own records tell. */
#pragma once

#include "trace/inspector/inspector_log.h"

/* Drops repeated records, gives each of the others an end and an issue, and sorts them by start.
 * One with no event trace gets CALL_END_IS_BOUND, and CALL_ROUGH too if it shares its dump, so that
 * its place among other communicators' calls is a guess. False if all are from one dump, so that
 * nothing tells the time between them. */
bool inspector_place_records(struct inspector_rank *rank);

static inline int64_t inspector_start(const struct inspector_record *record)
{
    return record->end - record->duration;
}
