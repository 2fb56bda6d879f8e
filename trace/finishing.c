#include "trace/finishing.h"

#include "base/error.h"
#include "trace/activity_builder.h"

/* The sets that events add to, and that a finished summary keeps. */
#define KEPT_SETS(summary)                                                                         \
    {                                                                                              \
        &(summary)->compute, &(summary)->unexplained, &(summary)->activity.copies,                 \
            &(summary)->activity.input, &(summary)->activity.garbage_collection,                   \
            &(summary)->activity.device_waits                                                      \
    }

void summary_shelve(struct rank_summary *summary, struct shelf *shelf)
{
    interval_set *const sets[] = KEPT_SETS(summary);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        SHELF_ADD(shelf, *sets[i], LIST_OF_CONTEXT, start, end);
    SHELF_ADD(shelf, summary->steps, LIST_OF_CONTEXT, start, end);
    SHELF_ADD(shelf, summary->host_compute, LIST_OF_SPANS, start, end);
    SHELF_ADD(shelf, summary->host_stalls, LIST_OF_SPANS, start, end);
    SHELF_ADD(shelf, summary->phases, LIST_OF_SPANS, start, end);
    activity_builder_shelve(summary, shelf);
}

static int by_step_start(const void *a, const void *b)
{
    return COMPARE(((const struct step *)a)->start, ((const struct step *)b)->start);
}

static int64_t step_at(const struct rank_summary *summary, int64_t time)
{
    size_t begun = VEC_PARTITION(step, summary->steps, step->start <= time);
    const struct step *step = begun ? &summary->steps.items[begun - 1] : NULL;
    return step && time <= step->end ? step->number : UNKNOWN;
}

/* In a step whose phases are known, the time between them is no model work. */
static void add_time_between_phases(struct rank_summary *summary)
{
    intervals_normalise(&summary->phases);
    VEC_EACH (step, summary->steps) {
        struct interval span = {step->start, step->end};
        if (intervals_uncovered(&summary->phases, span) < span.end - span.start)
            intervals_add_gaps(&summary->host_stalls, &summary->phases, span);
    }
}

/* On a GPU the kernels are the compute. Without one it is the host's work, less its stalls. */
static void finish_compute(struct rank_summary *summary)
{
    if (summary->compute.count == 0 && !activity_builder_has_kernels(summary)) {
        add_time_between_phases(summary);
        intervals_normalise(&summary->host_compute);
        intervals_normalise(&summary->host_stalls);
        VEC_EACH (work, summary->host_compute)
            intervals_add_gaps(&summary->compute, &summary->host_stalls, *work);
    }
    intervals_normalise(&summary->compute);
    VEC_FREE(summary->host_compute);
    VEC_FREE(summary->host_stalls);
    VEC_FREE(summary->phases);
}

/* CUPTI gives time 0 to what it failed to time. In a trace that starts near 0 it is just a time. */
static void finish_window(struct rank_summary *summary)
{
    if (summary->window.start > summary->window.end)
        summary->window = (struct interval){0, 0};
    if (summary->zero_time_count && summary->window.start < 3600 * SECOND) {
        summary->window.start = min64(summary->window.start, 0);
        summary->zero_time_count = 0;
    }
    if (summary->zero_time_count) {
        VEC_KEEP(call, summary->calls, call->start != 0);
        VEC_KEEP(call, summary->p2p, call->start != 0);
    }
}

static void finish_calls(const struct rank_summary *summary, call_vec *calls)
{
    calls_sort(calls);
    VEC_EACH (call, *calls)
        call->step = step_at(summary, call->issued);
}

static void drop_context(struct rank_summary *summary, const struct stretch *stretch)
{
    interval_set *const sets[] = KEPT_SETS(summary);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        intervals_clip(sets[i], stretch->own);
    VEC_KEEP(call, summary->calls, stretch_owns(stretch, call->start));
    VEC_KEEP(call, summary->p2p, stretch_owns(stretch, call->start));
    VEC_KEEP(step, summary->steps, stretch_owns(stretch, step->start));
    VEC_KEEP(work, summary->activity.work, stretch_owns(stretch, work->start));
}

/* Some tools write absolute times and keep the base. */
static int64_t usable_base(const struct rank_summary *summary, int64_t time_base)
{
    return time_base > MAX_TIME - max64(summary->window.end, 0) ? 0 : time_base;
}

static int64_t add_base(const void *base, int64_t time)
{
    return time + *(const int64_t *)base;
}

void summary_finish_stretch(struct rank_summary *summary, const struct stretch *stretch,
                            int64_t time_base)
{
    finish_window(summary);
    VEC_SORT(summary->steps, by_step_start);
    finish_compute(summary);
    intervals_normalise(&summary->unexplained);
    activity_builder_tie_launches(summary, stretch);
    finish_calls(summary, &summary->calls);
    finish_calls(summary, &summary->p2p);
    activity_builder_sum(summary, stretch);
    if (!stretch->learns)
        drop_context(summary, stretch);
    struct interval window = summary->window;
    time_base = usable_base(summary, time_base);
    if (time_base && stretch->keeps)
        summary_move_times(summary, add_base, &time_base);
    summary->window = window;
}

void summary_end(struct rank_summary *summary, int64_t time_base, string_vec *warnings)
{
    if (summary->zero_time_count)
        WARN(warnings, "%s: %zu event%s with timestamp 0 left out of the analysis.",
             summary_path(summary), summary->zero_time_count, plural(summary->zero_time_count));
    time_base = usable_base(summary, time_base);
    summary->window.start += time_base;
    summary->window.end += time_base;
    summary->sources.items[0].time_base = time_base;
    activity_builder_free(summary->builder);
    summary->builder = NULL;
}

void summary_finish(struct rank_summary *summary, int64_t time_base, string_vec *warnings)
{
    summary_finish_stretch(summary, &WHOLE_FILE, time_base);
    summary_end(summary, time_base, warnings);
}
