#include "analysis/unjudged_steps.h"

#include <math.h>

#include "analysis/steps/thresholds.h"
#include "analysis/steps/unjudged.h"

#define UNJUDGED_SHARE 0.1 /* of what all steps should take; normal drift is less */

/* If a host runs far ahead of its GPU, one span holds the time of several steps and the others are
 * empty. So empty spans count too, up to the rank's last. */
static double excess_of(const struct step_set *set, size_t rank_index, double mean)
{
    const struct step_table *table = set->table;
    double excess = 0, up_to_last = 0;
    bool has_begun = false;
    for (size_t index = 0; index < table->steps.count; index++) {
        const struct step_span *span = step_table_span(table, rank_index, index);
        has_begun |= step_span_is_present(span);
        if (has_begun && unjudged_counts(set, index))
            excess += (double)(span->device.end - span->device.start) - mean;
        up_to_last = step_span_is_present(span) ? excess : up_to_last;
    }
    return up_to_last;
}

static void measure_excess(struct unjudged_steps *unjudged, const struct step_set *set)
{
    const struct step_table *table = set->table;
    size_t rank_count = set->alignment->job->ranks.count;
    double mean = (double)set->time / (double)table->judged.count;
    double time = (double)set->time, excess = 0;
    VEC_EACH (step, table->steps) {
        if (!unjudged_counts(set, step - table->steps.items))
            continue;
        time += mean;
        if (step->longest > unjudged->longest_length) {
            unjudged->longest_length = step->longest;
            unjudged->longest_step = step->number;
        }
    }
    for (size_t rank_index = 0; unjudged->longest_length && rank_index < rank_count; rank_index++)
        excess += excess_of(set, rank_index, mean) / (double)rank_count;
    unjudged->excess = excess > UNJUDGED_SHARE * time ? (int64_t)fmin(excess, (double)MAX_TIME) : 0;
}

static struct step longest_on_host(struct interval stall, const struct step_set *set,
                                   size_t rank_index)
{
    const struct rank_summary *summary = &set->alignment->job->ranks.items[rank_index];
    struct step longest = {UNKNOWN, 0, summary->steps.count ? 0 : summary->unsampled_silence};
    int64_t *times = unjudged_host_times(set, rank_index, stall);
    for (size_t i = 0; i < summary->steps.count; i++)
        if (times[i] > longest.end)
            longest = (struct step){summary->steps.items[i].number, 0, times[i]};
    free(times);
    return longest;
}

/* Finds a step as long as a stall, however small a share of the run it is. */
static void find_long_step(struct unjudged_steps *unjudged, const struct step_set *set,
                           struct interval stall)
{
    const struct job *job = set->alignment->job;
    int64_t usual = unjudged_usual_step(set);
    struct step longest = {0};
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        struct step own = job->ranks.items[rank_index].unsampled.count
                              ? longest_on_host(stall, set, rank_index)
                              : longest;
        longest = own.end > longest.end ? own : longest;
    }
    if (longest.end < SHORTEST_STALL ||
        (set->table->source != STEPS_NONE && longest.end / STALL_STEPS < usual))
        return;
    unjudged->has_long_step = true;
    unjudged->longest_step = longest.number;
    unjudged->longest_length = longest.end;
    const struct interval *window = &set->alignment->window;
    if ((double)longest.end > STALL_SHARE * (double)(window->end - window->start))
        unjudged->excess = max64(unjudged->excess, longest.end);
}

struct unjudged_steps unjudged_steps_measure(const struct step_set *set, const struct stall *stall)
{
    struct unjudged_steps unjudged = {0};
    struct interval stalled = {0};
    if (stall->arrival.collective)
        stalled = (struct interval){stall->arrival.time - stall->wait, stall->arrival.time};
    if (set->table->judged.count) {
        measure_excess(&unjudged, set);
        find_long_step(&unjudged, set, stalled);
    }
    return unjudged;
}
