/* Measures how late each rank is against the ranks that it communicates with. */
#pragma once

#include "analysis/waits.h"

/* The collectives that the verdict rests on, and the slice of the run that each falls in. */
struct evidence {
    const struct arrival *arrivals;
    const size_t *slices;
    size_t count, slice_count;
    struct interval span;
    int64_t time; /* the span, less gaps between profiling windows */
};

/* One rank against one set of peers. A rank in several sets keeps the one where it costs most. */
struct lateness {
    int64_t cost;       /* exposed time that a typical peer waited for it */
    int64_t peers_cost; /* the same for the median of the others */
    size_t late_slices;
    bool only_one_late;
    double chance; /* of some rank being late that often, were lateness dealt at random */
    bool beyond_clock_error;
};

/* By slot. The caller frees it. */
struct lateness *lateness_measure(const struct alignment *alignment,
                                  const struct evidence *evidence);
