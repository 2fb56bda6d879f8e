/* Follows who waits for whom, from the stuck calls to where the waiting ends. */
#pragma once

#include "analysis/hang/stuck_call.h"

/* Where several apply, the last counts. */
#define HANG_CAUSES(X)                                                                             \
    X(HANG_CAUSE_UNKNOWN, "unknown")                                                               \
    X(HANG_CAUSE_HOLDS_UP, "awaited") /* the culprits wait for nobody */                           \
    X(HANG_CAUSE_DEADLOCK, "deadlock")                                                             \
    X(HANG_CAUSE_MISMATCH, "mismatch")

enum hang_cause {
    HANG_CAUSES(AS_ENUMERATOR)
};

/* What singles out the leads of a log. */
enum lead_reason {
    LEAD_SILENT,
    LEAD_ENTERED_ALONE,
    LEAD_MISMATCHED,
    /* When all ranks wait, these are tried in order. */
    LEAD_FINISHED,
    LEAD_BEHIND,
    LEAD_LATE,
    LEAD_ENQUEUED_LESS,
    LEAD_ELSEWHERE,
};

struct blame {
    size_t root; /* the stuck call that is nearest to the cause, and of those the earliest */
    enum hang_cause cause;
    int_vec culprits; /* ascending, as are the leads */
    int_vec leads;    /* ranks that may be the cause, though the input cannot tell */
    index_vec cycle;  /* the stuck calls of the deadlock, in the order in which they wait */
    enum lead_reason lead_reason;
};

/* Needs at least one call. The `crashed` ranks, ascending, wait for nobody wherever they stand.
 * Takes time in proportion to the members of all calls. */
struct blame wait_graph_blame(const struct job *job, const stuck_call_vec *calls,
                              const int_vec *crashed);
void blame_free(struct blame *blame);

const char *hang_cause_name(enum hang_cause cause);
