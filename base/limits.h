/* What one input file may hold. Real ones stay far below; docs/damage.md says how far. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOST_VALUE_BYTES (64 << 20) /* one event, property or chunk */
#define MOST_NAMES 1000000
#define MOST_NAME_BYTES (128 << 20)
#define MOST_GROUPS 10000
#define MOST_GROUP_MEMBERS (16 << 20) /* of all groups together */
#define MOST_TABLE_LINES 1000000

/* These bound what a small file can cost, whatever it unpacks to. Real events differ at least in
 * their times, which no compression removes. */
#define FREE_INFLATION (64 << 20)
#define MOST_INFLATION 400
#define FREE_EVENTS 500000
#define MOST_EVENTS_PER_BYTE 1
#define FREE_RECORDS 2000000
#define MOST_RECORDS_PER_BYTE 32

#define TOO_MANY_NAMES "it has over a million distinct names, or over 128 MiB of them"

static inline bool names_are_too_many(size_t count, size_t bytes)
{
    return count > MOST_NAMES || bytes > MOST_NAME_BYTES;
}
