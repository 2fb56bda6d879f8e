/* Sorts the files of a folder into runs, so that two runs are never read as one. */
#pragma once

#include "trace/load/identify.h"
#include "trace/summary.h"

struct run {
    char *name; /* what --run takes */
    int reader; /* its row */
    source_vec sources;
    int64_t started; /* or UNKNOWN */
    int world_size;
    enum file_match match; /* the best of its files' */
    bool is_unusable;      /* so it is neither read nor listed */
    bool is_separated;     /* it has been through reruns_separate */
    bool is_helper; /* its processes only helped a real run, and shared that one's launchers */
};
typedef VEC(struct run) run_vec;

/* Sorts the runs so that the one to read by default comes last: by the readers' preference, then by
 * start. A reader with no `identify` gets one run, whose start is unknown. Frees the files.
 * Copies of rank files are left out, and added to `copies` unless that is NULL. */
void runs_find(identified_file_vec *files, run_vec *runs, string_vec *copies);

/* "3fa2b1c0 (4 ranks, 2026-01-31 12:00:00 UTC), ...", newest first. The caller frees it. */
char *runs_describe(const run_vec *runs, const struct run *left_out);

void runs_free(run_vec *runs);
