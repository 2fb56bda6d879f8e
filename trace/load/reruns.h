/* Sorts traces that name no run, such as the profiler's, by what only reading them tells. */
#pragma once

#include "trace/load/runs.h"

/* What a file, once read, says of one rank. */
struct run_part {
    struct file_origin file; /* with NO_INTERVAL as its window if it has no times */
    size_t amount;           /* such as its events; the fuller of two copies has more */
    bool has_crashed;        /* by itself, and not for want of a peer */
};
typedef VEC(struct run_part) run_part_vec;

/* Takes from the run at `index` the files that repeat another, and puts "NAME.1", "NAME.2" and so
 * on in its place if it holds several runs, oldest first. Returns whether anything has changed. */
bool reruns_separate(run_vec *runs, size_t index, const run_part_vec *parts, string_vec *copies);
