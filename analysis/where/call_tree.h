/* The stacks of two sides, merged into one tree, with each side's time per step in each frame. */
#pragma once

#include "analysis/where/side.h"

enum threads {
    THREADS_MAIN,   /* the main thread; or while another holds the GIL, that one */
    THREADS_WORKERS /* its data loader's processes, while they are not idle */
};

struct tally {
    double time[BOTH_SIDES];    /* per rank and step */
    double samples[BOTH_SIDES]; /* none, where a profiler gave exact times */
    double in_other_threads;    /* of the own side's time */
};

struct call_tree {
    struct stacks stacks;   /* only frames; our own hooks are left out */
    VEC(struct tally) self; /* by frame, less one: what ends in it */
    struct tally all;
    double exposure[BOTH_SIDES]; /* the samples that a nanosecond in each step would get */
};

/* Free it with call_tree_free. */
struct call_tree call_tree_make(const struct time_side sides[BOTH_SIDES], enum threads threads);
void call_tree_free(struct call_tree *tree);

void tally_add(struct tally *sum, const struct tally *more);

static inline double tally_excess(const struct tally *tally)
{
    return tally->time[SIDE_OWN] - tally->time[SIDE_USUAL];
}
