/* Turns a rank's rows into the events that a profiler trace of it would hold. */
#pragma once

#include "trace/kineto/profiler_reader.h"
#include "trace/nsight/export.h"

#define ALL_DEVICES (-1)

struct exported_rank {
    const struct nsight_export *export;
    const struct process *process;
    int device; /* if the process is a rank on each of several; otherwise ALL_DEVICES */
};

/* It borrows the rank. */
struct event_producer exported_rank_producer(const struct exported_rank *rank);
