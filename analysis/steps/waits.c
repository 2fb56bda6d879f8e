#include "analysis/steps/waits.h"

#include "base/sort.h"

static int by_time(const void *a, const void *b)
{
    const struct arrival *left = a, *right = b;
    enum collective_op left_op = left->collective->op, right_op = right->collective->op;
    return left->time != right->time ? COMPARE(left->time, right->time)
           : left_op != right_op     ? COMPARE(left_op, right_op)
                                     : COMPARE(left->collective, right->collective);
}

static void add_arrivals(arrival_vec *arrivals, const struct matching *matching,
                         const struct step_range *steps)
{
    VEC_EACH (collective, matching->collectives) {
        if (!step_range_has(steps, collective->step))
            continue;
        size_t last = collective_last_member(collective);
        VEC_PUSH(*arrivals, (struct arrival){collective, last, collective->calls[last]->start});
    }
}

arrival_vec arrivals_in(const struct alignment *alignment, const struct step_range *steps)
{
    arrival_vec arrivals = {0};
    add_arrivals(&arrivals, &alignment->matching, steps);
    add_arrivals(&arrivals, &alignment->p2p, steps);
    VEC_SORT_INLINE(arrivals, by_time);
    return arrivals;
}

void arrivals_drop_start_up(arrival_vec *arrivals, const struct alignment *alignment)
{
    if (!job_provides(alignment->job, HAS_JOB_START))
        VEC_KEEP(arrival, *arrivals,
                 arrival->time >= alignment->start_up_end ||
                     alignment->clocks[arrival_rank_index(arrival)].reference != 0);
}

int64_t arrival_skew(const struct arrival *arrival)
{
    int64_t skew = 0;
    for (size_t member = 0; member < collective_size(arrival->collective); member++) {
        struct interval wait = wait_of(arrival->collective->calls[member], arrival->time);
        skew = max64(skew, wait.end - wait.start);
    }
    return skew;
}

int64_t arrival_transfer(const struct arrival *arrival)
{
    int64_t transfer = 0;
    for (size_t member = 0; member < collective_size(arrival->collective); member++) {
        struct interval own = transfer_of(arrival->collective->calls[member], arrival->time);
        transfer = max64(transfer, own.end - own.start);
    }
    return transfer;
}

size_t *arrivals_count_by_rank(const arrival_vec *arrivals, size_t rank_count)
{
    size_t *counts = xcalloc(rank_count, sizeof *counts);
    VEC_EACH (arrival, *arrivals)
        for (size_t member = 0; member < collective_size(arrival->collective); member++)
            counts[collective_rank_index(arrival->collective, member)]++;
    return counts;
}

struct rank_waits *waits_by_rank(const arrival_vec *arrivals, size_t rank_count)
{
    struct rank_waits *waits = xcalloc(rank_count, sizeof *waits);
    /* Thousands of arrays that grow by turns would leave the heap full of holes. */
    size_t *counts = arrivals_count_by_rank(arrivals, rank_count);
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        waits[rank_index].takes_part = counts[rank_index];
        VEC_RESERVE(waits[rank_index].wait, counts[rank_index]);
        VEC_RESERVE(waits[rank_index].transfer, counts[rank_index]);
    }
    free(counts);
    VEC_EACH (arrival, *arrivals) {
        const struct collective *collective = arrival->collective;
        for (size_t member = 0; member < collective_size(collective); member++) {
            struct rank_waits *own = &waits[collective_rank_index(collective, member)];
            struct interval wait = wait_of(collective->calls[member], arrival->time);
            struct interval transfer = transfer_of(collective->calls[member], arrival->time);
            intervals_add(&own->wait, wait.start, wait.end);
            intervals_add(&own->transfer, transfer.start, transfer.end);
        }
    }
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        intervals_normalise(&waits[rank_index].wait);
        intervals_normalise(&waits[rank_index].transfer);
    }
    return waits;
}

void waits_free(struct rank_waits *waits, size_t rank_count)
{
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        VEC_FREE(waits[rank_index].wait);
        VEC_FREE(waits[rank_index].transfer);
    }
    free(waits);
}
