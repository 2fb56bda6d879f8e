/* Where to begin in a long recording so as to have its end, and the definitions that this needs. */
#pragma once

#include "trace/ddpt/chunk_file.h"

struct late_start { /* set `recent`; the rest starts as zeroes */
    int64_t recent;
    int64_t last, progress; /* the latest times seen: of any record, and of one that shows work */
    int64_t since;          /* from which on all is wanted */
};

/* Looks at parts from the newest back. Returns the offset of the chunk to begin with, 0 to begin
 * with this whole part, or -1 if the one before it is wanted too. */
off_t late_start_find(struct late_start *start, struct chunk_file *file);

/* The offsets of the chunks of definitions before that one, ascending. The caller frees them. */
int64_vec late_start_definitions(struct chunk_file *file, off_t offset);
