/* Leaves out the steps that would mislead: start-up, the window's edges, and impossible lengths. */
#include <inttypes.h>

#include "analysis/steps/step_stages.h"

#define MIN_STEPS 3
#define MIN_STEPS_FOR_WARM_UP 6
/* A first or last step that differs from all others by this factor is an edge of the window. */
#define EDGE_FACTOR 1.15
#define ONE_RANK_EXCESS 5 /* usual steps, by which one rank's step outlasts another's */
#define PAUSE_STEPS 10    /* usual steps */
#define PAUSE_SHARE 0.2   /* of the judged time */

/* Whether the step is longer, or else shorter, than all that lie inside the window. A long one
 * need only exceed most: pauses later on do not make it any less a start-up. */
static bool stands_out(const struct step_table *table, size_t edge, bool is_longer)
{
    const index_vec *judged = &table->judged;
    double own = (double)table->steps.items[judged->items[edge]].length;
    size_t alike = 0;
    for (size_t i = 1; i + 1 < judged->count; i++) {
        double other = (double)table->steps.items[judged->items[i]].length;
        alike += is_longer ? own <= EDGE_FACTOR * other : own * EDGE_FACTOR >= other;
    }
    return judged->count > MIN_STEPS && alike <= (is_longer ? (judged->count - 2) / 3 : 0);
}

static void drop_first(struct step_table *table)
{
    for (size_t index = 0; index <= table->judged.items[0]; index++)
        table->steps.items[index].is_start_up |=
            index == table->judged.items[0] || table->steps.items[index].number < WARM_UP_STEPS;
    memmove(table->judged.items, table->judged.items + 1, --table->judged.count * sizeof(size_t));
    table->warm_up++;
}

static void drop_edges(struct step_table *table, const struct alignment *alignment)
{
    index_vec *judged = &table->judged;
    const struct job_step *steps = table->steps.items;
    while (table->source == STEPS_MARKED && alignment_has_start(alignment) &&
           judged->count + table->warm_up >= MIN_STEPS_FOR_WARM_UP &&
           steps[judged->items[0]].number < WARM_UP_STEPS && table->warm_up < WARM_UP_STEPS)
        drop_first(table);
    if (!table->warm_up && alignment_has_start(alignment) && stands_out(table, 0, true))
        drop_first(table);
    judged->count -= alignment_has_end(alignment) && stands_out(table, judged->count - 1, false);
}

/* Drops a step that is far longer on one rank, if no rank waits for it in the step before or after.
 * It comes from a stepped clock or from work at the window's edge, and would dwarf all else. A step
 * that is long on every rank is a real one. */
static void drop_long_on_one_rank(struct step_table *table, struct job *job)
{
    int64_vec lengths = {0};
    VEC_EACH (index, table->judged)
        VEC_PUSH(lengths, table->steps.items[*index].shortest);
    int64_t usual = median64(lengths.items, lengths.count);
    size_t kept = 0, dropped = 0;
    VEC_EACH (index, table->judged) {
        const struct job_step *step = &table->steps.items[*index];
        int64_t excess = step->longest - step->shortest;
        bool is_kept = excess / ONE_RANK_EXCESS <= usual || excess <= step->shortest ||
                       table->judged.count - dropped < MIN_STEPS ||
                       (*index > 0 && step[-1].longest > excess / 2) ||
                       (*index + 1 < table->steps.count && step[1].longest > excess / 2);
        /* A rank that is briefly descheduled after the job's last collective needs no warning. */
        bool is_brief_tail =
            job_provides(job, HAS_JOB_END) && step == &VEC_LAST(table->steps) && excess < SECOND;
        if (is_kept)
            table->judged.items[kept++] = *index;
        else if (dropped++ == 0 && !is_brief_tail)
            WARN(&job->warnings,
                 "%s: step %" PRId64 " takes %s here and %s on another rank, and nobody waits for "
                 "it. Such steps are not judged%s.",
                 summary_path(&job->ranks.items[step->longest_rank_index]), step->number,
                 format_duration(step->longest).text, format_duration(step->shortest).text,
                 job_provides(job, HAS_MONOTONIC_CLOCK) ? "" : "; a clock may have been stepped");
    }
    table->judged.count = kept;
    VEC_FREE(lengths);
}

/* A clock that is stepped on all ranks at once looks like a pause of the whole job, in one step or
 * across two. Either would dwarf all else. */
static void drop_job_pause(struct step_table *table, const struct alignment *alignment,
                           const arrival_vec *arrivals)
{
    struct job *job = alignment->job;
    const struct job_step *steps = table->steps.items;
    int64_vec lengths = {0};
    double time = 0, waited = 0;
    VEC_EACH (index, table->judged) {
        VEC_PUSH(lengths, steps[*index].length);
        time += (double)steps[*index].length;
    }
    if (alignment->part)
        time = (double)alignment->window.end - (double)alignment->window.start;
    int64_t usual = lower_median64(lengths.items, lengths.count), longest = 0;
    size_t first = NO_STEP, last = 0;
    VEC_FREE(lengths);
    VEC_EACH (index, table->judged) {
        if (steps[*index].longest / PAUSE_STEPS > usual) {
            first = first == NO_STEP ? *index : first;
            last = *index;
            longest = max64(longest, steps[*index].longest);
        }
    }
    if (longest < SECOND || (double)longest < PAUSE_SHARE * time || last - first > 1 ||
        table->judged.count <= MIN_STEPS + last - first)
        return;
    VEC_EACH (arrival, *arrivals) {
        size_t index = step_table_step_of(table, arrival);
        waited += index >= first && index <= last + 1 ? (double)arrival_skew(arrival) : 0;
    }
    bool is_kept = waited > (double)longest / 2;
    WARN(&job->warnings,
         "%s: step %" PRId64 " takes %s, against the usual %s: the job paused, or a clock was "
         "stepped. %s.",
         summary_path(&job->ranks.items[steps[first].longest_rank_index]), steps[first].number,
         format_duration(longest).text, format_duration(usual).text,
         is_kept ? "That weighs on the averages" : "No rank is late for it, so it is not judged");
    VEC_KEEP(index, table->judged, is_kept || *index < first || *index > last);
}

/* In the step after an unsampled one, CUPTI is starting, and the GPU may still run unrecorded work.
 */
static bool is_sampled(const struct step_table *table, const struct job_step *step)
{
    return !step->is_unsampled && !(step > table->steps.items && step[-1].is_unsampled);
}

/* A step that --last cut into, or that holds start-up, is judged only for want of a whole one. */
static void drop_partial(struct step_table *table)
{
    bool has_whole = false;
    VEC_EACH (step, table->steps)
        has_whole |= step->judged && !step->is_cut && !step->is_start_up;
    VEC_EACH (step, table->steps) {
        step->chosen &= !(step->is_cut && (has_whole || !step->ranks));
        step->judged &= step->chosen && !(step->is_start_up && has_whole);
        table->warm_up += step->chosen && step->is_start_up && has_whole;
    }
}

void steps_choose_judged(struct step_table *table, const struct alignment *alignment,
                         const arrival_vec *arrivals, const struct step_range *range)
{
    struct job *job = alignment->job;
    bool has_matches = alignment->part ? alignment->part->has_matches : arrivals->count > 0;
    size_t most_ranks = 1, complete_steps = 0;
    VEC_EACH (arrival, *arrivals) {
        size_t index = step_table_step_of(table, arrival);
        if (index != NO_STEP)
            table->steps.items[index].arrivals++;
    }
    VEC_EACH (step, table->steps) {
        step->chosen = step->is_own && step_range_has(range, step->number);
        step->judged = step->chosen && step->ranks && (step->arrivals || !has_matches) &&
                       is_sampled(table, step);
        table->unsampled += step->chosen && step->is_unsampled && table->source == STEPS_MARKED;
    }
    drop_partial(table);
    VEC_EACH (step, table->steps)
        most_ranks = step->judged && step->ranks > most_ranks ? step->ranks : most_ranks;
    VEC_EACH (step, table->steps)
        complete_steps += step->judged && step->ranks == most_ranks;
    VEC_EACH (step, table->steps) {
        if (step->judged && (step->ranks == most_ranks || complete_steps < MIN_STEPS))
            VEC_PUSH(table->judged, step - table->steps.items);
        step->judged = false;
    }
    if (!range->given && table->judged.count)
        drop_edges(table, alignment);
    if (arrivals->count && table->judged.count)
        drop_long_on_one_rank(table, job);
    if (!job_provides(job, HAS_MONOTONIC_CLOCK) && !range->given && arrivals->count &&
        table->judged.count)
        drop_job_pause(table, alignment, arrivals);
    VEC_EACH (index, table->judged)
        table->steps.items[*index].judged = true;
}
