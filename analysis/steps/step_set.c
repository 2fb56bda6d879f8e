#include "analysis/steps/step_set.h"

#include "base/search.h"

#define MIN_STEP_SLICES 3

/* Gives each its judged step for a slice. */
static void take_judged(struct step_set *set, const arrival_vec *arrivals)
{
    const struct step_table *table = set->table;
    size_t step_hint = 0, judged_hint = 0;
    VEC_EACH (arrival, *arrivals) {
        size_t step =
            step_table_step_near(table, arrival_rank_index(arrival), arrival->time, &step_hint);
        if (step == NO_STEP || !table->steps.items[step].judged)
            continue;
        VEC_PUSH(set->arrivals, *arrival);
        VEC_PUSH(set->slices,
                 VEC_PARTITION_NEAR(index, table->judged, &judged_hint, *index < step));
    }
}

static void cut_into_slices(struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    size_t count = set->arrivals.count;
    set->slices_are_steps = judged->count >= MIN_STEP_SLICES;
    /* Without steps, a slice needs enough collectives to hold a whole iteration. */
    set->slice_count = set->slices_are_steps ? judged->count
                                             : (size_t)max64(min64((int64_t)count, 6),
                                                             min64((int64_t)count / 16, 64));
    for (size_t i = 0; !set->slices_are_steps && i < count; i++)
        set->slices.items[i] = i * set->slice_count / count;
}

/* The time in a call whose record is lost looks like the rank's own. The loss shows in two ways:
 * other ranks have unmatched calls, and this one has fewer calls than usual. */
static void find_lost_calls(struct step_set *set)
{
    size_t steps = set->table->steps.count, rank_count = set->alignment->job->ranks.count;
    int64_t *usual = xcalloc(rank_count, sizeof *usual), *counts = xcalloc(steps, sizeof *counts);
    set->lacks_call = xcalloc(rank_count * steps, sizeof *set->lacks_call);
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++) {
        size_t count = 0;
        VEC_EACH (step, set->table->judged)
            counts[count++] = set->cells[step_set_index(set, rank_index, *step)].calls;
        sort64(counts, count);
        usual[rank_index] = count ? counts[count / 2] : 0;
    }
    for (size_t step = 0; step < steps; step++) {
        bool has_unmatched = false;
        for (size_t rank_index = 0; rank_index < rank_count; rank_index++)
            has_unmatched |= set->cells[step_set_index(set, rank_index, step)].unmatched_calls > 0;
        for (size_t rank_index = 0; has_unmatched && rank_index < rank_count; rank_index++) {
            size_t index = step_set_index(set, rank_index, step);
            set->lacks_call[index] = set->cells[index].calls < usual[rank_index];
        }
    }
    free(usual);
    free(counts);
}

void step_set_prepare(struct step_set *set, const struct alignment *alignment,
                      const struct step_table *table, const struct breakdown *cells,
                      const arrival_vec *arrivals)
{
    *set = (struct step_set){.alignment = alignment, .table = table, .cells = cells};
    peers_find(&set->peers, alignment);
    take_judged(set, arrivals);
    cut_into_slices(set);
    find_lost_calls(set);
    int64_vec lengths = {0};
    VEC_EACH (step, table->judged) {
        VEC_PUSH(lengths, table->steps.items[*step].length);
        set->time = add_clamped(set->time, min64(VEC_LAST(lengths), MAX_DURATION), MAX_TIME);
    }
    set->time = max64(set->time, 1);
    set->usual_time =
        min64(median64(lengths.items, lengths.count), MAX_TIME / max64((int64_t)lengths.count, 1)) *
        (int64_t)lengths.count;
    VEC_FREE(lengths);
}

struct breakdown step_set_mean_step(const struct step_set *set, size_t rank_index)
{
    struct breakdown mean = {0};
    size_t count = 0;
    VEC_EACH (step, set->table->judged) {
        breakdown_add(&mean, &set->cells[step_set_index(set, rank_index, *step)]);
        count += step_span_is_present(step_table_span(set->table, rank_index, *step));
    }
    breakdown_divide(&mean, count);
    return mean;
}

void step_set_free(struct step_set *set)
{
    peers_free(&set->peers);
    VEC_FREE(set->arrivals);
    VEC_FREE(set->slices);
    free(set->lacks_call);
}
