/* Where each rank stood while the job was stuck, and which stood in the same place. */
#pragma once

#include "analysis/hang/stuck_call.h"

struct stack_group {
    int_vec ranks;                      /* ascending */
    const struct rank_summary *example; /* the first culprit, or else rank; it has the frames */
    uint32_t frame;                     /* the innermost that it stayed in; NO_FRAME if unsampled */
    bool is_native;
    bool moves;   /* it ran several lines of that frame, or several things that the frame calls */
    bool is_past; /* in a snapshot: it is of the rank's last call, which has finished */
    bool has_culprits;
    /* The example's other threads and loader workers that stood in the user's code. */
    VEC(const struct stack_sample *) others;
};

typedef VEC(struct stack_group) stack_group_vec;

/* Groups with `culprits` come first, and otherwise the smallest. Ranks
 * with no sample in the span are left out. A snapshot has the stack of a call instead: the root, or
 * else the rank's first open call, or else its last. */
stack_group_vec stack_groups_find(const struct job *job, const struct stuck_call *root,
                                  struct interval span, bool still_runs, const int_vec *culprits);
void stack_groups_free(stack_group_vec *groups);
