#include "analysis/steps/step_table.h"

#include <inttypes.h>

#include "analysis/steps/infer_steps.h"
#include "analysis/steps/marks.h"

#define MIN_COLLECTIVES 3
#define MIN_STEPS 3

#define MIN_STEPS_FOR_WARM_UP 6
/* Without steps: ranks start at different times, which the first few collectives absorb. */
#define WARM_UP_COLLECTIVES 4
#define MIN_COLLECTIVES_FOR_WARM_UP 12
/* A first or last step that differs from all others by this factor is an edge of the window. */
#define EDGE_FACTOR 1.15
#define ONE_RANK_EXCESS 5 /* usual steps, by which one rank's step outlasts another's */
#define PAUSE_STEPS 10    /* usual steps */
#define PAUSE_SHARE 0.2   /* of the judged time */

const char *step_source_name(enum step_source source)
{
    static const char *const names[] = {STEP_SOURCES(AS_NAME)};
    return names[source];
}

static struct step_span *spans_of(struct step_table *table, size_t rank_index)
{
    return &table->spans[rank_index * table->steps.count];
}

static void allocate_spans(struct step_table *table, const struct job *job, enum step_source source)
{
    table->source = source;
    table->spans = xcalloc(job->ranks.count * table->steps.count, sizeof *table->spans);
}

/* When the host asked for the last call that had started by then. */
static int64_t host_time_at(const struct rank_summary *summary, int64_t time)
{
    const call_vec *calls = summary->calls.count ? &summary->calls : &summary->p2p;
    size_t begun = VEC_PARTITION(call, *calls, call->start < time);
    if (begun && !summary_knows_issue(summary, &calls->items[begun - 1]) &&
        activity_has_launches(&summary->activity))
        return UNKNOWN;
    return begun ? calls->items[begun - 1].issued : summary->window.start;
}

/* Empty if it is not known. */
static struct interval host_time_during(const struct rank_summary *summary, struct interval time)
{
    struct interval host = {host_time_at(summary, time.start), host_time_at(summary, time.end)};
    return host.start == UNKNOWN || host.end == UNKNOWN ? (struct interval){0} : host;
}

static struct interval span_of_calls(const struct rank_summary *summary)
{
    struct interval span = {INT64_MAX, INT64_MIN};
    VEC_EACH (call, summary->calls)
        span = (struct interval){min64(span.start, call->start), max64(span.end, call->end)};
    VEC_EACH (call, summary->p2p)
        span = (struct interval){min64(span.start, call->start), max64(span.end, call->end)};
    return span;
}

/* For a rank with no marks of its own: the same stretch of time, if it was traced throughout. */
static struct step_span span_during(const struct rank_summary *summary, struct interval traced,
                                    struct interval time)
{
    int64_t margin = (time.end - time.start) / 10;
    if (traced.start > time.start + margin || traced.end < time.end - margin)
        return (struct step_span){0};
    return (struct step_span){time, host_time_during(summary, time)};
}

static void place_marks(struct step_table *table, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    mark_vec *marks = marks_find(alignment);
    int64_vec keys = {0};
    VEC_RESERVE(keys, 1);
    size_t marked_rank = 0;
    for (size_t rank_index = job->ranks.count; rank_index--;) {
        marked_rank = marks[rank_index].count ? rank_index : marked_rank;
        VEC_EACH (mark, marks[rank_index])
            VEC_PUSH(keys, mark->key);
    }
    keys.count = sort_distinct64(keys.items, keys.count);
    VEC_EACH (key, keys)
        VEC_PUSH(table->steps, (struct job_step){.number = mark_number(*key)});
    allocate_spans(table, job, STEPS_MARKED);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        VEC_EACH (mark, marks[rank_index])
            spans_of(table, rank_index)[VEC_PARTITION(key, keys, *key < mark->key)] = mark->span;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        for (size_t i = 0; marks[rank_index].count == 0 && i < keys.count; i++)
            spans_of(table, rank_index)[i] =
                span_during(summary, summary->window, spans_of(table, marked_rank)[i].device);
        VEC_FREE(marks[rank_index]);
    }
    free(marks);
    VEC_FREE(keys);
}

static bool is_mostly_silent(const struct rank_summary *summary, struct interval time)
{
    int64_t silent = intervals_uncovered(&summary->compute, time);
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t at = VEC_PARTITION(call, *lists[i], call->start < time.start);
        for (; silent > 0 && at < lists[i]->count && lists[i]->items[at].start < time.end; at++)
            silent -= max64(lists[i]->items[at].end, lists[i]->items[at].start) -
                      lists[i]->items[at].start;
    }
    return silent > (time.end - time.start) / 2;
}

/* What looks like a long step in which no rank does anything is the time between two windows. */
static void drop_gaps(struct step_table *table, const struct job *job, const int64_vec *ends)
{
    int64_vec lengths = {0};
    for (size_t i = 1; i < ends->count; i++)
        VEC_PUSH(lengths, ends->items[i] - ends->items[i - 1]);
    int64_t usual = lower_median64(lengths.items, lengths.count);
    for (size_t i = 1; i < ends->count; i++) {
        struct interval time = {ends->items[i - 1], ends->items[i]};
        bool is_gap = (time.end - time.start) / 2 > usual;
        for (size_t rank_index = 0; is_gap && rank_index < job->ranks.count; rank_index++)
            is_gap = is_mostly_silent(&job->ranks.items[rank_index], time);
        for (size_t rank_index = 0; is_gap && rank_index < job->ranks.count; rank_index++)
            spans_of(table, rank_index)[i - 1] = (struct step_span){0};
    }
    VEC_FREE(lengths);
}

static bool infer_steps(struct step_table *table, const struct alignment *alignment, int64_t since)
{
    const struct job *job = alignment->job;
    int64_vec ends = infer_step_ends(alignment, since);
    if (ends.count == 0)
        return false;
    for (size_t i = 1; i < ends.count; i++)
        VEC_PUSH(table->steps, (struct job_step){.number = (int64_t)i});
    allocate_spans(table, job, STEPS_INFERRED);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        struct interval traced = span_of_calls(summary);
        for (size_t i = 1; i < ends.count; i++)
            spans_of(table, rank_index)[i - 1] =
                span_during(summary, traced, (struct interval){ends.items[i - 1], ends.items[i]});
    }
    drop_gaps(table, job, &ends);
    VEC_FREE(ends);
    return true;
}

/* The latest stretch in which all kernels were recorded, unless it was cut short. */
static struct interval latest_sample(const struct job *job, struct interval span)
{
    interval_set unsampled = {0}, sampled = {0};
    VEC_EACH (summary, job->ranks)
        intervals_unite(&unsampled, &summary->unsampled);
    if (unsampled.count)
        intervals_add_gaps(&sampled, &unsampled, span);
    int64_vec lengths = {0};
    VEC_EACH (part, sampled)
        VEC_PUSH(lengths, part->end - part->start);
    int64_t usual = median64(lengths.items, lengths.count);
    VEC_EACH (part, sampled)
        span = part->end - part->start >= usual / 2 ? *part : span;
    VEC_FREE(lengths);
    VEC_FREE(unsampled);
    VEC_FREE(sampled);
    return span;
}

static void make_single_step(struct step_table *table, const struct job *job,
                             const arrival_vec *arrivals, size_t first,
                             const struct rank_waits *waits)
{
    struct interval span = {INT64_MAX, INT64_MIN};
    for (size_t i = first; i < arrivals->count; i++) {
        const struct arrival *arrival = &arrivals->items[i];
        span.start = min64(span.start, arrival->time - arrival_skew(arrival));
        span.end = max64(span.end, arrival->time + max64(arrival_transfer(arrival), 1));
    }
    VEC_PUSH(table->steps, (struct job_step){.number = UNKNOWN});
    allocate_spans(table, job, STEPS_NONE);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        if (waits[rank_index].takes_part) {
            span.start = max64(span.start, job->ranks.items[rank_index].window.start);
            span.end = min64(span.end, job->ranks.items[rank_index].window.end + 1);
        }
    }
    span = arrivals->count ? latest_sample(job, span) : span;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        struct interval host = host_time_during(summary, span);
        host = host.end > host.start ? host : span;
        table->spans[rank_index] = arrivals->count
                                       ? (struct step_span){span, host}
                                       : (struct step_span){summary->window, summary->window};
    }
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
    VEC_EACH (step, table->steps)
        step->follows = step > table->steps.items;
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

size_t step_table_step_at(const struct step_table *table, size_t rank_index, int64_t time)
{
    struct {
        const struct step_span *items;
        size_t count;
    } spans = {step_table_span(table, rank_index, 0), table->steps.count};
    size_t over = VEC_PARTITION(span, spans, span->device.end <= time);
    return over < spans.count && spans.items[over].device.start <= time ? over : NO_STEP;
}

/* Whether the step is longer, or else shorter, than all that lie inside the window. */
static bool stands_out(const struct step_table *table, size_t edge, bool is_longer)
{
    const index_vec *judged = &table->judged;
    double own = (double)table->steps.items[judged->items[edge]].length;
    size_t alike = 0;
    for (size_t i = 1; i + 1 < judged->count; i++) {
        double other = (double)table->steps.items[judged->items[i]].length;
        alike += is_longer ? own <= EDGE_FACTOR * other : own * EDGE_FACTOR >= other;
    }
    return judged->count > MIN_STEPS && alike == 0;
}

static void drop_first(struct step_table *table)
{
    for (size_t index = 0; index <= table->judged.items[0]; index++)
        table->steps.items[index].is_start_up |=
            index == table->judged.items[0] || table->steps.items[index].number < WARM_UP_STEPS;
    memmove(table->judged.items, table->judged.items + 1, --table->judged.count * sizeof(size_t));
    table->warm_up++;
}

static void drop_edges(struct step_table *table)
{
    index_vec *judged = &table->judged;
    const struct job_step *steps = table->steps.items;
    while (table->source == STEPS_MARKED &&
           judged->count + table->warm_up >= MIN_STEPS_FOR_WARM_UP &&
           steps[judged->items[0]].number < WARM_UP_STEPS && table->warm_up < WARM_UP_STEPS)
        drop_first(table);
    if (!table->warm_up && stands_out(table, 0, true))
        drop_first(table);
    judged->count -= stands_out(table, judged->count - 1, false);
}

/* Drops a step that is far longer on one rank, if no rank waits for it in the step before or after.
 * It comes from a stepped clock or from work at the window's edge, and would dwarf all else. */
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
        bool is_kept = excess / ONE_RANK_EXCESS <= usual ||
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
static void drop_job_pause(struct step_table *table, struct job *job, const arrival_vec *arrivals)
{
    const struct job_step *steps = table->steps.items;
    int64_vec lengths = {0};
    double time = 0, waited = 0;
    VEC_EACH (index, table->judged) {
        VEC_PUSH(lengths, steps[*index].length);
        time += (double)steps[*index].length;
    }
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

/* In the step after an unsampled one, CUPTI is starting, and the GPU may still run unrecorded work.
 */
static bool is_sampled(const struct step_table *table, const struct job_step *step)
{
    return !step->is_unsampled && !(step > table->steps.items && step[-1].is_unsampled);
}

static void choose_judged(struct step_table *table, struct job *job, const arrival_vec *arrivals,
                          const struct step_range *range)
{
    size_t most_ranks = 1, complete_steps = 0;
    VEC_EACH (arrival, *arrivals) {
        size_t index = step_table_step_of(table, arrival);
        if (index != NO_STEP)
            table->steps.items[index].arrivals++;
    }
    VEC_EACH (step, table->steps) {
        step->chosen = step_range_has(range, step->number);
        step->judged = step->chosen && step->ranks && (step->arrivals || !arrivals->count) &&
                       is_sampled(table, step);
        table->unsampled += step->chosen && step->is_unsampled && table->source == STEPS_MARKED;
        most_ranks = step->judged && step->ranks > most_ranks ? step->ranks : most_ranks;
    }
    VEC_EACH (step, table->steps)
        complete_steps += step->judged && step->ranks == most_ranks;
    VEC_EACH (step, table->steps) {
        if (step->judged && (step->ranks == most_ranks || complete_steps < MIN_STEPS))
            VEC_PUSH(table->judged, step - table->steps.items);
        step->judged = false;
    }
    if (!range->given && table->judged.count)
        drop_edges(table);
    if (arrivals->count && table->judged.count)
        drop_long_on_one_rank(table, job);
    if (!job_provides(job, HAS_MONOTONIC_CLOCK) && !range->given && arrivals->count &&
        table->judged.count)
        drop_job_pause(table, job, arrivals);
    VEC_EACH (index, table->judged)
        table->steps.items[*index].judged = true;
}

/* With step marks, only what lies in a step is training; the rest is set-up and tear-down. */
static bool has_marks(const struct job *job, const arrival_vec *arrivals, bool must_have)
{
    size_t in_steps = 0, marks = 0;
    VEC_EACH (arrival, *arrivals)
        in_steps += arrival->collective->step != UNKNOWN;
    VEC_EACH (summary, job->ranks)
        marks += summary->steps.count;
    return marks && (must_have || in_steps >= MIN_COLLECTIVES || arrivals->count < MIN_COLLECTIVES);
}

void step_table_make(struct step_table *table, const struct alignment *alignment,
                     const arrival_vec *arrivals, const struct rank_waits *waits,
                     const struct step_range *range)
{
    const struct job *job = alignment->job;
    *table = (struct step_table){0};
    bool skips_start =
        job_provides(job, HAS_JOB_START) && arrivals->count >= MIN_COLLECTIVES_FOR_WARM_UP;
    size_t first = skips_start ? WARM_UP_COLLECTIVES + arrivals->count / 20 : 0;
    if (has_marks(job, arrivals, range->given))
        place_marks(table, alignment);
    else if (!infer_steps(table, alignment, first ? arrivals->items[first - 1].time : INT64_MIN))
        make_single_step(table, job, arrivals, first, waits);
    find_unsampled(table, job);
    measure_steps(table, job, waits, arrivals->count > 0);
    choose_judged(table, alignment->job, arrivals, range);
}

void step_table_free(struct step_table *table)
{
    VEC_FREE(table->steps);
    VEC_FREE(table->judged);
    free(table->spans);
}
