/* Splits each call into wait and transfer. */
#pragma once

#include "merger/alignment.h"

/* The last arrival at a collective or a send/recv pair. */
struct arrival {
    const struct collective *collective;
    size_t member;
    int64_t time;
};
typedef VEC(struct arrival) arrival_vec;

/* One for each that is matched in those steps, in order of time. The caller frees it. */
arrival_vec arrivals_in(const struct alignment *alignment, const struct step_range *steps);

/* Leaves out those at which ranks waited for profilers to open. A recording's start-up is the job's
 * own, and stays. */
void arrivals_drop_start_up(arrival_vec *arrivals, const struct alignment *alignment);

static inline int arrival_rank_index(const struct arrival *arrival)
{
    return collective_rank_index(arrival->collective, arrival->member);
}

/* A broadcast's root, among others, can leave before the last member arrives. */
static inline struct interval wait_of(const struct call *call, int64_t last_arrival)
{
    return (struct interval){call->start, call->flags & CALL_PEER_WAS_READY
                                              ? call->start
                                              : min64(last_arrival, call->end)};
}

static inline struct interval transfer_of(const struct call *call, int64_t last_arrival)
{
    return (struct interval){wait_of(call, last_arrival).end, call->end};
}

/* The longest wait, and the longest transfer, of any member. */
int64_t arrival_skew(const struct arrival *arrival);
int64_t arrival_transfer(const struct arrival *arrival);

/* By rank index: how many of them it is a member of. The caller frees it. */
size_t *arrivals_count_by_rank(const arrival_vec *arrivals, size_t rank_count);

struct rank_waits {
    interval_set wait, transfer;
    bool takes_part;
};

/* By rank index. Free with waits_free. */
struct rank_waits *waits_by_rank(const arrival_vec *arrivals, size_t rank_count);
void waits_free(struct rank_waits *waits, size_t rank_count);
