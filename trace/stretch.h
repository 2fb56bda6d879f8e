/* A long file's events come in any order, so they wait on a shelf, and are then summarized one
 * stretch of time after another. Each stretch is loaded with enough of its neighbours to give what
 * the whole file would. What takes all of the file to tell is learnt in a survey before that. */
#pragma once

#include "trace/shelf.h"

struct stretch {
    struct interval own;     /* what starts in this is its to count and to keep */
    struct interval context; /* a kernel that starts or ends in this has its launch loaded */
    bool learns;             /* it adds to what is known of the whole file */
    bool keeps;              /* its results are wanted */
};

#define WHOLE_FILE ((struct stretch){{INT64_MIN, INT64_MAX}, {INT64_MIN, INT64_MAX}, true, true})

static inline bool stretch_owns(const struct stretch *stretch, int64_t time)
{
    return time >= stretch->own.start && time < stretch->own.end;
}

static inline bool stretch_is_last(const struct stretch *stretch)
{
    return stretch->own.end == INT64_MAX;
}

/* The kinds of list on the shelf. */
enum list_kind {
    LIST_OF_SPANS = 1 << 0, /* needed only to keep results, and only in the stretch itself */
    LIST_OF_CONTEXT = 1 << 1,
    /* These have correlations as keys, ... */
    LIST_OF_LAUNCHES = 1 << 2,
    LIST_OF_KERNELS = 1 << 3,
    /* ... and these the ids of operators. */
    LIST_OF_OWNERS = 1 << 4,
    LIST_OF_OWNED = 1 << 5,
};

/* Loads the lists for `stretch->own`, and sets its context. `shift` is the most by which times will
 * be corrected. */
void stretch_load(struct stretch *stretch, struct shelf *shelf, int64_t shift);
