/* Splits each call into wait and transfer, and totals them by rank. */
#pragma once

#include "analysis/analysis.h"

/* The last arrival at a collective. */
struct arrival {
    const struct collective *collective;
    size_t member;
    int64_t time;
};
typedef VEC(struct arrival) arrival_vec;

/* One for each matched collective of those steps, in order of time. */
arrival_vec arrivals_in(const struct alignment *alignment, const struct step_range *steps);

/* A broadcast's root, among others, can leave before the last member arrives. */
static inline struct interval wait_of(const struct call *call, int64_t last_arrival)
{
    return (struct interval){call->start, min64(last_arrival, call->end)};
}

static inline struct interval transfer_of(const struct call *call, int64_t last_arrival)
{
    return (struct interval){min64(last_arrival, call->end), call->end};
}

struct rank_waits {
    interval_set wait, transfer;
    bool takes_part;
};

/* By slot. Free with waits_free. */
struct rank_waits *waits_by_rank(const struct arrival *arrivals, size_t count, size_t slot_count);
void waits_free(struct rank_waits *waits, size_t slot_count);

/* Fills in the ranks' wait, exposed_wait, transfer, caused_wait and last_arrivals. */
void waits_total(struct analysis *analysis, const arrival_vec *arrivals);
