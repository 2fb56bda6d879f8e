#include "analysis/steps/step_set.h"

#define FEWEST_STEP_SLICES 3

static void cut_into_slices(struct trial *trial)
{
    const index_vec *judged = &trial->table->judged;
    size_t count = trial->arrivals.count;
    trial->slices_are_steps = judged->count >= FEWEST_STEP_SLICES;
    /* Without steps, a slice needs enough collectives to hold a whole iteration. */
    trial->slice_count = trial->slices_are_steps ? judged->count
                                                 : (size_t)max64(min64((int64_t)count, 6),
                                                                 min64((int64_t)count / 16, 64));
    for (size_t i = 0; i < count; i++) {
        size_t period = timetable_period_of(trial->table, &trial->arrivals.items[i]);
        VEC_PUSH(trial->slices, trial->slices_are_steps
                                    ? VEC_PARTITION(index, *judged, *index < period)
                                    : i * trial->slice_count / count);
    }
}

/* The time in a call whose record is lost looks like the rank's own. It shows by the others' calls
 * that find no partner, and by the rank having fewer calls than usual. */
static void find_gaps(struct trial *trial)
{
    size_t periods = trial->table->periods.count, slots = trial->alignment->job->ranks.count;
    int64_t *usual = xcalloc(slots, sizeof *usual), *counts = xcalloc(periods, sizeof *counts);
    trial->gapped = xcalloc(slots * periods, sizeof *trial->gapped);
    for (size_t slot = 0; slot < slots; slot++) {
        size_t count = 0;
        VEC_EACH (period, trial->table->judged)
            counts[count++] = trial->cells[trial_index(trial, slot, *period)].calls;
        sort64(counts, count);
        usual[slot] = count ? counts[count / 2] : 0;
    }
    for (size_t period = 0; period < periods; period++) {
        bool has_unmatched = false;
        for (size_t slot = 0; slot < slots; slot++)
            has_unmatched |= trial->cells[trial_index(trial, slot, period)].unmatched_calls > 0;
        for (size_t slot = 0; has_unmatched && slot < slots; slot++) {
            size_t index = trial_index(trial, slot, period);
            trial->gapped[index] = trial->cells[index].calls < usual[slot];
        }
    }
    free(usual);
    free(counts);
}

void trial_prepare(struct trial *trial, const struct alignment *alignment,
                   const struct timetable *table, const struct breakdown *cells,
                   const arrival_vec *arrivals)
{
    *trial = (struct trial){.alignment = alignment, .table = table, .cells = cells};
    peers_find(&trial->peers, alignment);
    VEC_EACH (arrival, *arrivals) {
        size_t period = timetable_period_of(table, arrival);
        if (period != NO_PERIOD && table->periods.items[period].judged)
            VEC_PUSH(trial->arrivals, *arrival);
    }
    cut_into_slices(trial);
    find_gaps(trial);
    int64_vec lengths = {0};
    VEC_EACH (period, table->judged) {
        VEC_PUSH(lengths, table->periods.items[*period].length);
        trial->time = min64(trial->time + min64(VEC_LAST(lengths), MAX_DURATION), MAX_TIME);
    }
    trial->time = max64(trial->time, 1);
    trial->usual_time =
        min64(median64(lengths.items, lengths.count), MAX_TIME / max64((int64_t)lengths.count, 1)) *
        (int64_t)lengths.count;
    VEC_FREE(lengths);
}

void trial_free(struct trial *trial)
{
    peers_free(&trial->peers);
    VEC_FREE(trial->arrivals);
    VEC_FREE(trial->slices);
    free(trial->gapped);
}
