#include "analysis/waits.h"

static int by_time(const void *a, const void *b)
{
    const struct arrival *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->collective, right->collective);
}

arrival_vec arrivals_in(const struct alignment *alignment, const struct step_range *steps)
{
    arrival_vec arrivals = {0};
    VEC_EACH (collective, alignment->matching.collectives) {
        if (!step_range_has(steps, collective->step))
            continue;
        size_t last = collective_last_member(collective);
        VEC_PUSH(arrivals, (struct arrival){collective, last, collective->calls[last]->start});
    }
    VEC_SORT(arrivals, by_time);
    return arrivals;
}

struct rank_waits *waits_by_rank(const struct arrival *arrivals, size_t count, size_t slot_count)
{
    struct rank_waits *waits = xcalloc(slot_count, sizeof *waits);
    for (const struct arrival *arrival = arrivals; count--; arrival++) {
        const struct collective *collective = arrival->collective;
        for (size_t member = 0; member < collective_size(collective); member++) {
            struct rank_waits *own = &waits[collective_slot(collective, member)];
            struct interval wait = wait_of(collective->calls[member], arrival->time);
            struct interval transfer = transfer_of(collective->calls[member], arrival->time);
            intervals_add(&own->wait, wait.start, wait.end);
            intervals_add(&own->transfer, transfer.start, transfer.end);
            own->takes_part = true;
        }
    }
    for (size_t slot = 0; slot < slot_count; slot++) {
        intervals_normalise(&waits[slot].wait);
        intervals_normalise(&waits[slot].transfer);
    }
    return waits;
}

void waits_free(struct rank_waits *waits, size_t slot_count)
{
    for (size_t slot = 0; slot < slot_count; slot++) {
        VEC_FREE(waits[slot].wait);
        VEC_FREE(waits[slot].transfer);
    }
    free(waits);
}

struct charge {
    struct interval wait;
    int culprit;
};
typedef VEC(struct charge) charge_vec;

static int by_wait_start(const void *a, const void *b)
{
    const struct charge *left = a, *right = b;
    return left->wait.start != right->wait.start ? COMPARE(left->wait.start, right->wait.start)
                                                 : COMPARE(left->culprit, right->culprit);
}

/* Where a rank waits in two collectives at once, the one it entered first is charged. So the
 * waits caused add up to the waits suffered. */
static void charge_waits(struct analysis *analysis, const arrival_vec *arrivals)
{
    charge_vec *charges = xcalloc(analysis->ranks.count, sizeof *charges);
    VEC_EACH (arrival, *arrivals) {
        const struct collective *collective = arrival->collective;
        int culprit = collective_slot(collective, arrival->member);
        analysis->ranks.items[culprit].last_arrivals++;
        for (size_t member = 0; member < collective_size(collective); member++)
            VEC_PUSH(charges[collective_slot(collective, member)],
                     (struct charge){wait_of(collective->calls[member], arrival->time), culprit});
    }
    for (size_t slot = 0; slot < analysis->ranks.count; slot++) {
        int64_t charged_until = INT64_MIN;
        VEC_SORT(charges[slot], by_wait_start);
        VEC_EACH (charge, charges[slot]) {
            int64_t from = max64(charge->wait.start, charged_until);
            charged_until = max64(from, charge->wait.end);
            analysis->ranks.items[charge->culprit].caused_wait += charged_until - from;
        }
        VEC_FREE(charges[slot]);
    }
    free(charges);
}

void waits_total(struct analysis *analysis, const arrival_vec *arrivals)
{
    size_t slot_count = analysis->ranks.count;
    struct rank_waits *waits = waits_by_rank(arrivals->items, arrivals->count, slot_count);
    charge_waits(analysis, arrivals);
    for (size_t slot = 0; slot < slot_count; slot++) {
        struct rank_result *rank = &analysis->ranks.items[slot];
        rank->wait = intervals_length(&waits[slot].wait);
        rank->exposed_wait = intervals_uncovered_sum(&rank->digest->compute, &waits[slot].wait);
        rank->transfer = intervals_length(&waits[slot].transfer);
        if (!waits[slot].takes_part)
            rank->wait = rank->exposed_wait = rank->transfer = rank->caused_wait =
                rank->last_arrivals = UNKNOWN;
    }
    waits_free(waits, slot_count);
}
