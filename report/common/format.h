/* Short forms of names, ranks and times that several views print. */
#pragma once

#include <stdio.h>

#include "merger/comms.h"

/* "0-3, 8", or "2 to 6" for sends. The caller frees it. */
char *format_members(const struct job *job, const struct communicator *comm);

/* Prints at most `width` characters, ending in "..." if the name is longer. */
void print_truncated(FILE *out, const char *name, int width, bool pad);

static inline struct short_text format_time(double ns)
{
    return format_duration(ns < (double)MAX_TIME ? (int64_t)ns : MAX_TIME);
}
