/* Whether a recorded job is stuck, on which ranks, and where. docs/hangs.md has the rules. */
#pragma once

#include "analysis/hang/crash.h"
#include "analysis/hang/stack_groups.h"
#include "analysis/hang/wait_graph.h"

#define HANG_STATUSES(X)                                                                           \
    X(HANG_NONE, "none")                                                                           \
    X(HANG_AFTER_CRASH, "after_crash") /* ranks waited for one that crashed, but not for long */   \
    X(HANG_WORKING, "working")         /* those that are waited for still do something */          \
    X(HANG_UNPROVEN, "unproven")       /* the job is silent, but could be working unseen */        \
    X(HANG_NOT_YET, "not_yet")         /* it has not been stuck for `hang_after` */                \
    X(HANG_FOUND, "hang")

enum hang_status {
    HANG_STATUSES(AS_ENUMERATOR)
};

/* All but the status is valid only if that is not HANG_NONE. */
struct hang {
    enum hang_status status;
    bool still_runs;
    bool outlasted_timeout; /* the others gave up on a rank that was still working */
    bool is_usual_wait;     /* a snapshot was taken too soon to show more */
    stuck_call_vec calls;
    struct blame blame;
    struct interval span; /* of the root; it ends at INT64_MAX unless a member gave up */
    stack_group_vec stacks;
};

struct hang_request {
    struct step_range steps;
    int64_t hang_after;
    int64_t long_silence; /* a job that is silent for less is between two steps */
};

/* Borrows from the job, whose times must be on one clock, and adds to its warnings. Clears a crash
 * that is only the hang's effect. */
struct hang hang_find(struct job *job, const struct hang_request *request, struct crash *crash);
void hang_free(struct hang *hang);

static inline const struct stuck_call *hang_root(const struct hang *hang)
{
    return &hang->calls.items[hang->blame.root];
}

/* Whether it matters more than how the steps before it went. */
static inline bool hang_is_news(const struct hang *hang)
{
    return hang->status >= HANG_NOT_YET || (hang->status != HANG_NONE && hang->still_runs);
}

/* Whether a GPU could be waiting in communication whose end would not have been recorded. */
bool hang_could_hide(const struct job *job);

const char *hang_status_name(enum hang_status status);
