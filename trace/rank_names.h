/* The ranks of profiler traces that do not say theirs, from the names of the files. */
#pragma once

#include "trace/job.h"

/* The number after the last "rank" in a file's name or, failing that, in its folder's. Or -1. */
int rank_in_name(const char *path);

/* Settles the rank of every digest that has none, or leaves it out with a warning. Fails if that
 * would leave none. */
bool rank_names_settle(struct job *job, struct error *error);
