/* A change to the job whose effect the replay predicts. */
#pragma once

#include "analysis/replay/window.h"

/* In every step, the rank's kernels, copies, gaps and host time take no longer than the median of
 * its peers. A rank has at most one edit. */
struct edit {
    int rank_index;
    enum peer_scope scope; /* whether those are the ranks of its pipeline stage, or all */
};

struct what_if { /* all zeroes changes nothing */
    VEC(struct edit) edits;
    /* A trace need not show that a host waits. With this, one that stays barely ahead of its GPU is
     * assumed to have waited for the edited ranks, and speeds up with them. */
    bool discounts_host_waits;
};

/* Sets the edited durations in the window's graph, and its host times. */
void what_if_apply(const struct what_if *what_if, struct replay_window *window);

bool what_if_equal(const struct what_if *a, const struct what_if *b);
