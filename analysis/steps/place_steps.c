/* Finds when each rank worked on each step: by marks, by inference, or as one step in all. */
#include "analysis/steps/marks.h"
#include "analysis/steps/step_stages.h"
#include "base/search.h"
#include "merger/infer_steps.h"

static void allocate_spans(struct step_table *table, const struct job *job, enum step_source source)
{
    table->source = source;
    table->spans = xcalloc(job->ranks.count * table->steps.count, sizeof *table->spans);
}

/* When the host asked for the last call that had started by then. */
static int64_t host_time_at(const struct rank_summary *summary, int64_t time, size_t *hint)
{
    const call_vec *calls = summary->calls.count ? &summary->calls : &summary->p2p;
    size_t begun = VEC_PARTITION_NEAR(call, *calls, hint, call->start < time);
    if (begun && !summary_knows_issue(summary, &calls->items[begun - 1]) &&
        activity_has_launches(&summary->activity))
        return UNKNOWN;
    return begun ? calls->items[begun - 1].issued : summary->window.start;
}

/* Empty if it is not known. */
static struct interval host_time_during(const struct rank_summary *summary, struct interval time,
                                        size_t *hint)
{
    struct interval host = {.start = host_time_at(summary, time.start, hint)};
    host.end = host_time_at(summary, time.end, hint);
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
                                    struct interval time, size_t *hint)
{
    int64_t margin = (time.end - time.start) / 10;
    if (traced.start > time.start + margin || traced.end < time.end - margin ||
        intervals_uncovered(&summary->untraced, time) < time.end - time.start)
        return (struct step_span){0};
    return (struct step_span){time, host_time_during(summary, time, hint)};
}

static void place_marks(struct step_table *table, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    mark_vec *marks = marks_find(alignment);
    int64_vec keys = {0};
    VEC_RESERVE(keys, 1);
    size_t marked_rank = 0, hint = 0;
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
            spans_of(table, rank_index)[VEC_PARTITION_NEAR(key, keys, &hint, *key < mark->key)] =
                mark->span;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        for (size_t i = 0; marks[rank_index].count == 0 && i < keys.count; i++)
            spans_of(table, rank_index)[i] = span_during(
                summary, summary->window, spans_of(table, marked_rank)[i].device, &hint);
        VEC_FREE(marks[rank_index]);
    }
    free(marks);
    VEC_FREE(keys);
}

static bool infer_steps(struct step_table *table, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    int64_vec ends = infer_step_ends(alignment);
    if (ends.count == 0 && !(alignment->part && alignment->part->has_period))
        return false;
    for (size_t i = 1; i < ends.count; i++)
        VEC_PUSH(table->steps,
                 (struct job_step){.number = infer_first_step(alignment) + (int64_t)i - 1});
    allocate_spans(table, job, STEPS_INFERRED);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        struct interval traced = span_of_calls(summary);
        size_t hint = 0;
        for (size_t i = 1; i < ends.count; i++)
            spans_of(table, rank_index)[i - 1] = span_during(
                summary, traced, (struct interval){ends.items[i - 1], ends.items[i]}, &hint);
    }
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

static void make_single_step(struct step_table *table, const struct alignment *alignment,
                             const arrival_vec *arrivals, const struct rank_waits *waits)
{
    const struct job *job = alignment->job;
    int64_t set_up_end = infer_set_up_end(alignment);
    size_t first = VEC_PARTITION(arrival, *arrivals, arrival->time <= set_up_end);
    first = first < arrivals->count ? first : 0;
    struct interval span = {INT64_MAX, INT64_MIN};
    for (size_t i = first; i < arrivals->count; i++) {
        const struct arrival *arrival = &arrivals->items[i];
        span.start = min64(span.start, arrival->time - arrival_skew(arrival));
        span.end = max64(span.end, arrival->time + max64(arrival_transfer(arrival), 1));
    }
    struct interval own = alignment_own_time(alignment);
    span = (struct interval){max64(span.start, own.start), min64(span.end, own.end)};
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
        struct interval host = host_time_during(summary, span, &(size_t){0});
        host = host.end > host.start ? host : span;
        struct interval all = {max64(summary->window.start, own.start),
                               min64(summary->window.end, own.end)};
        table->spans[rank_index] =
            arrivals->count ? (struct step_span){span, host} : (struct step_span){all, all};
    }
}

static bool has_any_mark(const struct job *job)
{
    VEC_EACH (summary, job->ranks)
        if (summary->steps.count)
            return true;
    return false;
}

void steps_place(struct step_table *table, const struct alignment *alignment,
                 const arrival_vec *arrivals, const struct rank_waits *waits, bool wants_marks)
{
    if (infer_steps_is_needed(alignment)) {
        if (infer_steps(table, alignment))
            return;
        if (!wants_marks || !has_any_mark(alignment->job)) {
            make_single_step(table, alignment, arrivals, waits);
            return;
        }
    }
    place_marks(table, alignment);
}
