/* Limits on one input file. Real files stay far below them; docs/damage.md says how far. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_VALUE_BYTES (64 << 20) /* one event, property or chunk */
#define MAX_NAMES 1000000
#define MAX_NAME_BYTES (128 << 20)
#define MAX_GROUPS 10000
#define MAX_GROUP_MEMBERS (16 << 20) /* of all groups together */
#define MAX_TABLE_LINES 1000000
#define MAX_ARCHIVE_DEPTH 3 /* archives in archives, with the outermost */

/* These bound what a small file can cost, whatever it unpacks to. Each FREE_ amount is always
 * allowed. Real events differ at least in their times, which no compression removes. */
#define FREE_INFLATION (64 << 20)
#define MAX_INFLATION 400
#define FREE_EVENTS 500000
#define MAX_EVENTS_PER_BYTE 1
#define FREE_RECORDS 2000000
#define MAX_RECORDS_PER_BYTE 32

#define INFLATES_TOO_FAR "it inflates over 400-fold, as no real trace does; unpack it if it is one"
#define TOO_MANY_NAMES "it has over a million distinct names, or over 128 MiB of them"

static inline bool names_are_too_many(size_t count, size_t bytes)
{
    return count > MAX_NAMES || bytes > MAX_NAME_BYTES;
}
