/* Decides which calls of two ranks are the same collective, before their clocks are known. */
#pragma once

#include "trace/summary.h"

#define UNPAIRED SIZE_MAX

/* No working clock drifts faster than this against another. */
#define MAX_DRIFT 100e-6

/* One rank's finished calls in one group. */
struct member_calls {
    int rank_index;
    const struct group *group;
    bool exact_sequence; /* the collector numbered the calls, so the numbers need no checking */
    int64_t clock_slack; /* how far the members' clocks can be apart, or UNKNOWN */
    VEC(const struct call *) calls; /* by start */
};

struct pairing {
    size_t *partner; /* for each call of the first member: an index into the second, or UNPAIRED */
    size_t count;
    int64_t offset;    /* the second clock minus the first, roughly */
    int64_t jitter;    /* how much the two ends of a pair differ once that is allowed for */
    int64_t ambiguity; /* distance to another offset that fits as well, or 0 */
};

/* Pairs by sequence number if the numbers are usable, and otherwise by time. The caller frees
 * `partner`. */
struct pairing pairing_find(const struct member_calls *first, const struct member_calls *second);

/* Whether nothing that both ranks recorded tells the calls apart. */
static inline bool calls_look_alike(const struct call *a, const struct call *b)
{
    if (a->op != b->op)
        return a->op == OP_UNKNOWN || b->op == OP_UNKNOWN;
    bool sizes_agree = a->op == OP_ALLREDUCE || a->op == OP_BROADCAST || a->op == OP_REDUCE;
    return !sizes_agree || a->bytes == b->bytes || a->bytes == UNKNOWN || b->bytes == UNKNOWN;
}

/* The stages of pairing_find. */
struct pairing pairing_empty(const struct member_calls *first);
struct pairing pair_by_time(const struct member_calls *first, const struct member_calls *second);
void pairing_restore_order(const struct member_calls *first, const struct member_calls *second,
                           struct pairing *pairing);
/* Counts the pairs that no clock offset could reconcile with the pair before, and measures the
 * offset and jitter on the way. */
size_t pairing_count_contradictions(const struct member_calls *first,
                                    const struct member_calls *second, struct pairing *pairing);

static inline bool calls_both_synchronise(const struct call *a, const struct call *b)
{
    return a->flags & b->flags & CALL_SYNCHRONISES;
}

/* How long both ranks were inside their calls together; negative if they never were. */
static inline int64_t calls_overlap(const struct call *a, const struct call *b, int64_t offset)
{
    return min64(a->end, b->end - offset) - max64(a->start, b->start - offset);
}
