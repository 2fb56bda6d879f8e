/* Measures how late each rank is against the ranks that it communicates with. */
#pragma once

#include "analysis/waits.h"

/* The collectives that the verdict rests on, and the slice of the run that each falls in. */
struct evidence {
    const struct arrival *arrivals;
    const size_t *slices;
    size_t count, slice_count;
    struct interval span;
    int64_t least_cost; /* below this, no rank is worth a look */
};

/* A rank that is systematically late against its peers; all zeroes for any other. Of several sets
 * of peers, the one where it costs most counts. */
struct lateness {
    int64_t cost; /* exposed time that a typical peer waited for it */
    size_t late_slices;
    bool beyond_clock_error;
};

/* By slot. The caller frees it. */
struct lateness *lateness_measure(const struct alignment *alignment,
                                  const struct evidence *evidence);
