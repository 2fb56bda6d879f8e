/* Makes calls from communication kernels that come with no description: those of other libraries,
 * and any of NCCL's that no record explains. The name gives the operation. The merger matches them
 * by their order and their end times. */
#pragma once

#include "base/names.h"
#include "trace/format/rank_format_comm.h"
#include "trace/summary.h"

/* Counts kernels by name, for a warning. All zeroes is empty. */
struct kernel_histogram {
    struct names names;
    int64_vec counts;
    size_t total;
};

void kernel_histogram_add(struct kernel_histogram *histogram, struct text name);
/* The most common name, without its arguments. The caller frees it. */
char *kernel_histogram_mode(const struct kernel_histogram *histogram);
void kernel_histogram_free(struct kernel_histogram *histogram);

struct comm_kernel_run {
    const struct comm_kernel *row;
    struct text name;
    int64_t start, end;
    int64_t issued;      /* UNKNOWN if the launch is still to be looked up ... */
    int64_t correlation; /* ... by this, as in struct trace_event */
    unsigned flags;      /* enum call_flag, beyond what the name tells */
};

struct kernel_call {
    struct call call;
    const char *library;
    int64_t correlation;
};

struct comm_kernels { /* set `summary`; the rest starts as zeroes */
    struct rank_summary *summary;
    VEC(struct kernel_call) calls;
    struct kernel_histogram unmatchable;
};

void comm_kernels_add(struct comm_kernels *kernels, struct comm_kernel_run run);

/* Adds the calls to the summary, once it has all events. Frees what it holds. */
void comm_kernels_finish(struct comm_kernels *kernels, string_vec *warnings);
