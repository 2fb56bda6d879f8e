/* Skew, transfer time and bandwidth for each group, operation and size. */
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
    bool tells_no_link; /* its transfer may be something else, such as a wait for a third rank */
    struct spread skew, transfer;
    /* In 10^9 bytes a second, at the median transfer; NAN if a member or the size is unknown. */
    double algorithm_bandwidth, bus_bandwidth;

    /* What those are worked out from. */
    int64_vec skews, transfers;
    int thinning;          /* each of those stands for 2 to this power of calls */
    size_t shared, unseen; /* calls whose transfer tells of no link, and of no time */
};

struct traffic {
    VEC(struct traffic_row) rows; /* the most time in transfer first */
    struct names keys;            /* of the rows, until they are sorted */
};

void traffic_measure(struct traffic *traffic, const arrival_vec *arrivals);

/* Adds a window's row to those of a long run, which start as zeroes, with the communicator that
 * stands for its own. Past a limit, medians and percentiles go by an even sample. */
void traffic_add_row(struct traffic *traffic, const struct traffic_row *row,
                     const struct communicator *comm);
/* Call after the last of those. */
void traffic_finish(struct traffic *traffic);

void traffic_free(struct traffic *traffic);

/* What the row's calls take in all, if each takes `transfer`. */
double traffic_time(const struct traffic_row *row, int64_t transfer);

/* An order in which rows are equal if groups of one size make the same call in them. */
int traffic_compare_calls(const struct traffic_row *left, const struct traffic_row *right);

/* An order by name and members, for breaking ties. */
int traffic_compare_comms(const struct communicator *left, const struct communicator *right);
