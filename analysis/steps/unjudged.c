#include "analysis/steps/unjudged.h"

/* Profilers start and stop at different times on each rank,
 * so the steps at the edges do not. Nor does a gap that was inferred as a step. */
bool unjudged_counts(const struct step_set *set, size_t index)
{
    const struct step_table *table = set->table;
    const struct job_step *step = &table->steps.items[index];
    bool is_inside = index > table->judged.items[0] && index < VEC_LAST(table->judged);
    return step->chosen && !step->judged && !step->is_start_up &&
           (table->source == STEPS_MARKED || (step->ranks && !step->is_unsampled)) &&
           (is_inside || job_provides(set->alignment->job, HAS_JOB_START | HAS_JOB_END));
}

int64_t unjudged_usual_step(const struct step_set *set)
{
    return min64(set->usual_time / (int64_t)set->table->judged.count, MAX_DURATION);
}

/* A host that is ahead meets the known stall in a later step than its GPU does. */
int64_t *unjudged_host_times(const struct step_set *set, size_t rank_index, struct interval known)
{
    const struct rank_summary *summary = &set->alignment->job->ranks.items[rank_index];
    int64_t *times = xcalloc(summary->steps.count, sizeof *times);
    int64_t usual = unjudged_usual_step(set), lead = 0;
    VEC_EACH (step, summary->steps) {
        int64_t length = step->end - step->start;
        size_t at = step_table_step_at(set->table, rank_index, step->end - 1);
        int64_t stalled = min64(step->end, known.end) - max64(step->start, known.start);
        if (at != NO_STEP && unjudged_counts(set, at))
            times[step - summary->steps.items] = max64(length - max64(lead, stalled), 1);
        if (length < usual / 2 || length > usual)
            lead = min64(max64(lead + usual - length, 0), MAX_DURATION);
    }
    return times;
}
