/* Sorts the files of a folder into runs, so that two runs are never read as one. */
#pragma once

#include "trace/load/identify.h"
#include "trace/summary.h"

#define PROFILER_RUN "profiler"

struct run {
    char *name; /* what --run takes */
    enum trace_format format;
    source_vec sources;
    int64_t started; /* UNKNOWN for profiler traces */
    int world_size;
    bool is_aside; /* of helper processes, which the launchers of a real run also served */
};
typedef VEC(struct run) run_vec;

/* The newest recorded run comes last. All files that are not rank files form one run, which
 * comes first, together with the helpers. Afterwards the candidates are good only for freeing. */
void runs_find(identified_file_vec *files, run_vec *runs);

/* "3fa2b1c0 (4 ranks, 2026-01-31 12:00:00 UTC), ...", newest first. The caller frees it. */
char *runs_describe(const run_vec *runs, const struct run *left_out);

void runs_free(run_vec *runs);
