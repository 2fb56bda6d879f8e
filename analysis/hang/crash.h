/* Finds the rank that failed first, among those that its failure took down. */
#pragma once

#include "merger/alignment.h"

#define CRASH_CAUSES(X)                                                                            \
    X(CRASH_EXCEPTION, "exception")                                                                \
    X(CRASH_SIGNAL, "signal")                                                                      \
    X(CRASH_OUT_OF_MEMORY, "out_of_memory")                                                        \
    X(CRASH_EXIT, "exit")           /* with a status other than 0, or while others needed it */    \
    X(CRASH_LOST_PEER, "lost_peer") /* the first to fail is only a victim of a rank unseen */

enum crash_cause {
    CRASH_CAUSES(AS_ENUMERATOR)
};

struct crash {
    const struct rank_summary *first; /* NULL if the job did not crash */
    enum crash_cause cause;
    int64_t time;
    uint32_t frame;       /* the traceback, or else its last sample; or NO_FRAME */
    bool is_of_transport; /* it failed in communication, so a peer may be at fault */
    bool may_follow_hang;
    /* Ranks, ascending. */
    int_vec alike;     /* it, and all that failed in the same way by themselves */
    int_vec rivals;    /* failed in another way, and may have been first within the clocks' error */
    int_vec followers; /* failed or were killed afterwards */
    int_vec suspects;  /* their files stop before it lost a peer, or long before it failed */
};

/* `clocks` is by rank index. Free the result even if there was no crash. */
struct crash crash_find(const struct job *job, const struct rank_clock *clocks);
void crash_free(struct crash *crash);

/* Whether a hang of the job would explain the failure, as it does a timeout. */
bool crash_may_follow_hang(const struct crash *crash);

const char *crash_cause_name(enum crash_cause cause);
