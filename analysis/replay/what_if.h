/* A change to the job whose effect the replay predicts. */
#pragma once

#include "analysis/replay/window.h"

/* In every step, the rank's kernels, copies, gaps and host time take no longer than the median of
 * its peers in that scope. A rank has at most one edit. */
struct edit {
    int rank_index;
    enum peer_scope scope;
};

struct what_if { /* all zeroes changes nothing */
    VEC(struct edit) edits;
    /* A host that only just keeps pace with its device is taken to have waited, unrecorded, for
     * the edited ranks. */
    bool discounts_host_waits;
};

/* Sets the edited durations in the window's graph, and its host times. */
void what_if_apply(const struct what_if *what_if, struct replay_window *window);

bool what_if_equal(const struct what_if *a, const struct what_if *b);
