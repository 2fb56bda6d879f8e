/* Finds kernels whose durations cannot be true, as a stream runs one at a time. Give every kernel
 * and copy to overruns_add, then to overruns_check, then call overruns_cut. */
#pragma once

#include "base/error.h"
#include "base/intervals.h"

struct stream_work {
    uint64_t stream;
    int64_t correlation; /* positive if known */
    int64_t start, *end;
};

struct overrun_suspect {
    struct stream_work work, next;
};

struct overruns { /* all zeroes is empty */
    VEC(struct overrun_suspect) suspects;
    size_t count;
    bool is_sorted;
};

void overruns_add(struct overruns *overruns, struct stream_work work);
void overruns_check(struct overruns *overruns, struct stream_work work);

/* Ends each at its successor's start, and warns. If there are many, the fault lies elsewhere and
 * none is changed. Returns whether any was. Frees `overruns`. */
bool overruns_cut(struct overruns *overruns, const char *path, string_vec *warnings);

/* Its parts. The first leaves only the suspects that do overrun. */
void overruns_confirm(struct overruns *overruns);
bool overruns_are_few(size_t count, size_t all);
void overruns_warn(size_t count, size_t all, int64_t longest, const char *path,
                   string_vec *warnings);
