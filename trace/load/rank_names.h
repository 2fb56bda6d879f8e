/* The ranks of profiler traces that do not say theirs, from the names of the files. */
#pragma once

#include "trace/load/job.h"

/* Compares only the base names of the two paths. */
bool differ_only_in_numbers(const char *a, const char *b);

/* Succeeds if the names differ only in numbers, and one of those is distinct, small and starts at
 * 0. */
bool ranks_in_numbers(const string_vec *paths, int_vec *ranks);

/* Finds a rank for every summary that has none, or leaves it out with a warning. Fails if that
 * would leave none. */
bool rank_names_assign(struct job *job, struct error *error);
