#include "analysis/steps/step_table.h"

#include "analysis/steps/step_stages.h"
#include "base/search.h"

#define SLIVER 100 /* a step that loses less than one part in so many is still whole */

const char *step_source_name(enum step_source source)
{
    static const char *const names[] = {STEP_SOURCES(AS_NAME)};
    return names[source];
}

static void count_span(struct job_step *step, size_t rank_index, int64_t length)
{
    step->shortest = step->ranks++ ? min64(step->shortest, length) : length;
    step->length += (length - step->length) / (int64_t)step->ranks;
    if (length > step->longest) {
        step->longest = length;
        step->longest_rank_index = rank_index;
    }
}

/* Ranks in no matched collective are left out, since nothing confirms their clocks and steps. */
static void measure_steps(struct step_table *table, const struct job *job,
                          const struct rank_waits *waits, bool anything_matched)
{
    VEC_EACH (step, table->steps) {
        step->follows = step > table->steps.items && !step[-1].is_start_up && !step[-1].is_cut;
        step->ranks = 0;
        step->length = step->shortest = step->longest = 0;
    }
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        struct step_span *span = spans_of(table, rank_index);
        int64_t reached = INT64_MIN;
        bool was_present = false;
        VEC_EACH (step, table->steps) {
            if (!step_span_is_present(span) || span->device.start < reached)
                *span = (struct step_span){.device = {reached, reached}};
            if (step_span_is_present(span) && (waits[rank_index].takes_part || !anything_matched)) {
                step->follows &= !was_present || span->device.start == reached;
                count_span(step, rank_index, span->device.end - span->device.start);
            }
            was_present = step_span_is_present(span);
            reached = span++->device.end;
        }
    }
}

size_t step_table_step_near(const struct step_table *table, size_t rank_index, int64_t time,
                            size_t *hint)
{
    struct {
        const struct step_span *items;
        size_t count;
    } spans = {step_table_span(table, rank_index, 0), table->steps.count};
    size_t over = VEC_PARTITION_NEAR(span, spans, hint, span->device.end <= time);
    return over < spans.count && spans.items[over].device.start <= time ? over : NO_STEP;
}

static void find_unsampled(struct step_table *table, const struct job *job)
{
    for (size_t rank_index = 0; table->source != STEPS_NONE && rank_index < job->ranks.count;
         rank_index++) {
        const interval_set *unsampled = &job->ranks.items[rank_index].unsampled;
        for (size_t i = 0; unsampled->count && i < table->steps.count; i++) {
            const struct step_span *span = step_table_span(table, rank_index, i);
            struct interval time = span->host.end > span->host.start ? span->host : span->device;
            table->steps.items[i].is_unsampled |=
                intervals_uncovered(unsampled, time) < time.end - time.start;
        }
    }
}

static void find_own(struct step_table *table, const struct alignment *alignment)
{
    VEC_EACH (step, table->steps) {
        int64_t start = INT64_MAX;
        for (size_t rank_index = 0; alignment->part && rank_index < alignment->job->ranks.count;
             rank_index++) {
            const struct step_span *span =
                step_table_span(table, rank_index, step - table->steps.items);
            if (span->host.end > span->host.start || step_span_is_present(span))
                start = min64(start, step_span_start(span, table->source));
        }
        step->is_own = table->source == STEPS_NONE || alignment_owns(alignment, start);
    }
}

static bool starts_before(struct interval span, int64_t time)
{
    return span.end > span.start && span.start + (span.end - span.start) / SLIVER < time;
}

/* The host's part then starts where it launched the work that remains. */
static void clip_span(struct step_span *span, const struct activity *activity, int64_t time)
{
    if (span->device.start >= time || !step_span_is_present(span))
        return;
    size_t done = VEC_PARTITION(work, activity->work, work->start < time);
    int64_t issued = done < activity->work.count ? activity->work.items[done].issued : UNKNOWN;
    span->device.start = min64(time, span->device.end);
    span->host.start = min64(
        max64(span->host.start, issued == UNKNOWN ? time : min64(issued, time)), span->host.end);
}

/* Nothing is known of the time before the cut, which would look idle. */
static void clip_to_last(struct step_table *table, const struct job *job)
{
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        struct step_span *span = spans_of(table, rank_index);
        VEC_EACH (step, table->steps) {
            step->is_cut |= starts_before(span->device, summary->window.start) ||
                            starts_before(span->host, summary->window.start);
            clip_span(span++, &summary->activity, summary->window.start);
        }
    }
}

static bool has_whole_step(const struct step_table *table, const arrival_vec *arrivals,
                           const struct step_range *range)
{
    VEC_EACH (arrival, *arrivals) {
        size_t index = step_table_step_of(table, arrival);
        const struct job_step *step = index == NO_STEP ? NULL : &table->steps.items[index];
        if (step && step_range_has(range, step->number) && !step->is_cut && !step->is_start_up)
            return true;
    }
    return false;
}

/* Marks the steps that hold start-up. Without another, what is left of them must do. All ranks are
 * then cut at one moment, so that they still have the same work. */
static void find_start_up(struct step_table *table, const struct alignment *alignment,
                          const arrival_vec *arrivals, const struct step_range *range)
{
    struct job *job = alignment->job;
    int64_t end = alignment->start_up_end;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        for (size_t i = 0; alignment->clocks[rank_index].reference == 0 && i < table->steps.count;
             i++)
            table->steps.items[i].is_start_up |=
                step_span_is_present(&spans_of(table, rank_index)[i]) &&
                spans_of(table, rank_index)[i].device.start < end;
    bool is_chosen = false;
    VEC_EACH (step, table->steps)
        is_chosen |= step->is_start_up && step_range_has(range, step->number);
    if (!is_chosen || has_whole_step(table, arrivals, range))
        return;
    if (table->source == STEPS_MARKED || !arrivals->count || VEC_LAST(*arrivals).time < end)
        WARN(&job->warnings,
             "%s and its peers start at different times. Only what follows the wait for that is "
             "judged, and it is no whole step; trace more steps.",
             summary_path(job->ranks.items));
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        for (size_t i = 0; alignment->clocks[rank_index].reference == 0 && i < table->steps.count;
             i++)
            clip_span(&spans_of(table, rank_index)[i], &job->ranks.items[rank_index].activity, end);
}

void step_table_make(struct step_table *table, const struct alignment *alignment,
                     const arrival_vec *arrivals, const struct rank_waits *waits,
                     const struct step_range *range)
{
    struct job *job = alignment->job;
    *table = (struct step_table){0};
    if (job_provides(job, LACKS_CALL_TIMES)) {
        table->spans = xcalloc(0, sizeof *table->spans);
        return;
    }
    steps_place(table, alignment, arrivals, waits, range->given);
    find_own(table, alignment);
    if (job->last)
        clip_to_last(table, job);
    find_unsampled(table, job);
    measure_steps(table, job, waits, arrivals->count > 0);
    if (alignment->start_up_end != UNKNOWN) {
        find_start_up(table, alignment, arrivals, range);
        measure_steps(table, job, waits, arrivals->count > 0);
    }
    steps_choose_judged(table, alignment, arrivals, range);
}

void step_table_free(struct step_table *table)
{
    VEC_FREE(table->steps);
    VEC_FREE(table->judged);
    free(table->spans);
}
