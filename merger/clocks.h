/* Relates every rank's clock to that of the lowest rank. */
#pragma once

#include "merger/clock_map.h"
#include "merger/matching.h"

#define CLOCK_SOURCES(X)                                                                           \
    X(CLOCK_NONE, "none")               /* nothing ties it to the lowest rank */                   \
    X(CLOCK_REFERENCE, "reference")     /* the lowest rank */                                      \
    X(CLOCK_SHARED, "shared clock")     /* measured to be the very same clock */                   \
    X(CLOCK_PROBES, "probes")           /* the launchers' UDP round trips */                       \
    X(CLOCK_COLLECTIVES, "collectives") /* the ends of collectives */                              \
    X(CLOCK_SAME_HOST, "same host")     /* those ends agree with its sharing a clock */

enum clock_source {
    CLOCK_SOURCES(AS_ENUMERATOR)
};

struct rank_clock {
    clock_map map;
    int64_t uncertainty; /* against its reference */
    enum clock_source source;
    /* The lowest rank index that this clock is tied to. It is 0 unless the source is CLOCK_NONE.
     * Two ranks' times can be compared only if they have the same reference. */
    int reference;
    /* The part of the uncertainty that counts only if two machines have one host name, and clocks
     * too close for the calls to tell apart. */
    int64_t if_other_host;
};

/* What a comparison of ranks allows for. */
static inline int64_t clock_likely_error(const struct rank_clock *clock)
{
    return clock->uncertainty - clock->if_other_host;
}

/* Returns one clock for each rank index. Send/recv pairs are used only where collectives do not
 * suffice. */
struct rank_clock *clocks_fit(struct job *job, const struct matching *matching,
                              const struct matching *p2p);
void clocks_free(struct rank_clock *clocks, size_t count);

const char *clock_source_name(enum clock_source source);
