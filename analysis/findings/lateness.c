#include "analysis/findings/lateness.h"

#include <math.h>

/* With members missing, a rank counts as late only if the collective ends within this share of
 * its lateness. Otherwise the others may well have been waiting for a rank that we did not see. */
#define PROMPT_END_SHARE 0.2

/* Lateness must be this many times the ends' spread in a run of so many slices, and more in a
 * shorter one. */
#define TIMES_END_SPREAD 3.0
#define SLICES_FOR_THAT 12.0

/* The member whose wait stands for the others': the one that arrived at the typical time, unless
 * it could leave early, as all but the root of a reduce can. Then the one that waited longest. */
static const struct call *typical_waiter(const struct arrival *arrival, int64_t typical_time)
{
    const struct collective *collective = arrival->collective;
    size_t best = 0;
    int64_t longest = INT64_MIN;
    for (size_t member = 0; member < collective_size(collective); member++) {
        struct interval wait = wait_of(collective->calls[member], arrival->time);
        int64_t length = wait.end - max64(wait.start, typical_time);
        if (length > longest || (length == longest && wait.start == typical_time)) {
            longest = length;
            best = member;
        }
    }
    return collective->calls[best];
}

static void enter_collective(struct lateness *by_slot, const struct arrival *arrival, size_t slice,
                             int64_t *scratch)
{
    const struct collective *collective = arrival->collective;
    size_t size = collective_size(collective);
    for (size_t m = 0; m < size; m++)
        scratch[m] = collective->calls[m]->start;
    int64_t typical_time = lower_median64(scratch, size);
    const struct call *waiting = typical_waiter(arrival, typical_time);
    bool by_host = !collective->team->lanes.items->group->on_device;
    double spread = by_host ? (double)collective_end_spread(collective) : 0;

    for (size_t m = 0; m < size; m++) {
        struct lateness *own = &by_slot[collective_slot(collective, m)];
        own->host_spread += collective->ends_together ? spread : 0;
        own->host_spread_count += by_host && collective->ends_together;

        struct interval late = {max64(typical_time, waiting->start),
                                min64(collective->calls[m]->start, waiting->end)};
        int64_t lateness = late.end - late.start;
        bool ends_promptly =
            (double)(waiting->end - late.end) <= PROMPT_END_SHARE * (double)lateness &&
            waiting->end >= collective->calls[m]->start;
        if (lateness <= 0 || (collective->team->incomplete && !ends_promptly))
            continue;
        own->total = min64(own->total + min64(lateness, MAX_DURATION), MAX_TIME);
        own->in_slice[slice] =
            min64(own->in_slice[slice] + min64(lateness, MAX_DURATION), MAX_TIME);
        own->host_lateness += by_host ? (double)lateness : 0;
        own->host_lateness_squared += by_host ? (double)lateness * (double)lateness : 0;
    }
}

struct lateness *lateness_measure(const struct trial *trial)
{
    size_t slots = trial->alignment->job->ranks.count;
    struct lateness *by_slot = xcalloc(slots, sizeof *by_slot);
    int64_t *cells = xcalloc(slots * trial->slice_count, sizeof *cells);
    int64_t *scratch = xcalloc(slots, sizeof *scratch);
    by_slot->in_slice = cells;
    for (size_t slot = 1; slot < slots; slot++)
        by_slot[slot].in_slice = cells + slot * trial->slice_count;
    for (size_t i = 0; i < trial->arrivals.count; i++)
        enter_collective(by_slot, &trial->arrivals.items[i], trial->slices.items[i], scratch);
    free(scratch);
    return by_slot;
}

void lateness_free(struct lateness *lateness)
{
    free(lateness->in_slice);
    free(lateness);
}

bool lateness_is_beyond_noise(const struct lateness *lateness, size_t slices)
{
    double noise = TIMES_END_SPREAD * lateness->host_spread / fmax(lateness->host_spread_count, 1) *
                   sqrt(SLICES_FOR_THAT / (double)slices);
    return lateness->host_lateness * 2 < (double)lateness->total ||
           lateness->host_lateness_squared > noise * lateness->host_lateness;
}

static void compare_in_period(const struct trial *trial, const int_vec *circle, size_t period,
                              int64_t *scratch, int64_t *cells)
{
    size_t count = 0;
    VEC_EACH (slot, *circle)
        if (trial_is_sound(trial, *slot, period))
            scratch[count++] = breakdown_own_time(&trial->cells[trial_index(trial, *slot, period)]);
    int64_t usual = lower_median64(scratch, count);
    VEC_EACH (slot, *circle) {
        size_t index = trial_index(trial, *slot, period);
        cells[index] = count > 1 && trial_is_sound(trial, *slot, period)
                           ? max64(breakdown_own_time(&trial->cells[index]) - usual, 0)
                           : UNKNOWN;
    }
}

int64_t *lateness_by_step(const struct trial *trial)
{
    size_t slots = trial->alignment->job->ranks.count, periods = trial->table->periods.count;
    int64_t *cells = xcalloc(slots * periods, sizeof *cells),
            *scratch = xcalloc(slots, sizeof *scratch);
    /* A stage of one rank can only be set beside the other stages. */
    for (int kind = trial->peers.is_pipeline ? CIRCLE_OF_JOB : CIRCLE_OF_STAGE; kind >= 0; kind--)
        VEC_EACH (circle, trial->peers.circles[kind].members)
            for (size_t period = 0; period < periods; period++)
                if (circle->count > 1 || !trial->peers.is_pipeline || kind == CIRCLE_OF_JOB)
                    compare_in_period(trial, circle, period, scratch, cells);
    free(scratch);
    return cells;
}
