/* Short forms of names, ranks and times that several views print. */
#pragma once

#include <stdio.h>

#include "merger/comms.h"

/* "0-3, 8", or "2 to 6" for sends. The caller frees it. */
char *format_members(const struct job *job, const struct communicator *comm);

/* "rank 3" or "ranks 0-3, 8", for that noun and sorted ranks. The caller frees it. */
char *format_ranks(const char *noun, const int_vec *ranks);

/* "2026-03-01T14:02:11Z". It is in UTC, so that a report reads the same everywhere. */
struct short_text format_time_of_day(int64_t since_epoch);

/* Prints at most `width` characters, ending in "..." if the name is longer. */
void print_truncated(FILE *out, const char *name, int width, bool pad);

static inline struct short_text format_time(double ns)
{
    return format_duration(ns < (double)MAX_TIME ? (int64_t)ns : MAX_TIME);
}
