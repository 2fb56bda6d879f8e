/* Keeps one of the warnings that many windows of a run give alike, and counts the rest in it. */
#pragma once

#include "base/error.h"
#include "base/names.h"

struct window_warnings { /* all zeroes is empty */
    struct names seen;   /* a window that is loaded again repeats itself */
    struct names shapes;
    VEC(struct alike_warnings) kept; /* by shape */
};

/* Sorts out the warnings from `first` on. `window` tells their window from the others. */
void window_warnings_merge(struct window_warnings *merged, string_vec *warnings, size_t first,
                           int64_t window);
void window_warnings_free(struct window_warnings *merged);
