/* Names the place in the user's code that takes longer on one side than on the other. */
#pragma once

#include "analysis/where/call_tree.h"

enum where_outcome {
    WHERE_NOT_SOUGHT, /* the code is not at fault, or the input has no stacks */
    WHERE_FEW_SAMPLES,
    WHERE_SPREAD, /* no place stands out */
    WHERE_FOUND
};

enum where_thread {
    IN_MAIN_THREAD,
    IN_OTHER_THREAD, /* which held the GIL */
    IN_WORKER
};

struct where {
    enum where_outcome outcome;
    struct call_tree tree;
    bool is_compared; /* the usual side is not empty */
    /* WHERE_FOUND only. The frames are the tree's. */
    uint32_t frame;
    uint32_t call; /* the library's function beneath it, or NO_FRAME */
    struct tally tally;
    bool is_whole_function; /* the tally is the function's, and the frame its busiest line */
    enum where_thread thread;
    bool is_in_loader, is_in_model, is_saving; /* by the functions in its stacks */
};

/* `excess` is what the own side is known to take longer by, or 0. Free it with where_free. */
struct where where_find(const struct time_side sides[BOTH_SIDES], enum threads threads,
                        double excess);
/* For a step that is so many times as long. */
void where_scale(struct where *where, double factor);
void where_free(struct where *where);
