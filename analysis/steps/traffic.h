/* The collectives and exchanges of each group, operation and size. */
#pragma once

#include "analysis/steps/waits.h"

struct spread {
    int64_t median, p95, max;
};

struct traffic_row {
    const struct communicator *comm;
    enum collective_op op;
    int64_t bytes; /* one member's part; may be UNKNOWN */
    size_t count;
    bool shares_kernel; /* so its transfer may be the wait for a third rank */
    struct spread skew, transfer;
    /* In 10^9 bytes a second, at the median transfer; NAN if a member or the size is unknown. */
    double algorithm_bandwidth, bus_bandwidth;
};

/* A group whose transfers take much longer than those of its siblings. */
struct slow_group {
    const struct communicator *comm;
    int64_t transfer, usual_transfer; /* in all, by the medians, of the calls that they share */
};

struct traffic {
    VEC(struct traffic_row) rows;       /* the most time in transfer first */
    VEC(struct slow_group) slow_groups; /* worst first */
};

/* A group is slow only if it loses a share of `time` that is worth the mention. */
void traffic_measure(struct traffic *traffic, const arrival_vec *arrivals, int64_t time);
bool traffic_is_slow(const struct traffic *traffic, const struct communicator *comm);
void traffic_free(struct traffic *traffic);
