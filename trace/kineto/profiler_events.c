#include "trace/kineto/profiler_events.h"

#include "trace/activity_builder.h"
#include "trace/finishing.h"

/* The most that a thread holds of a file, and of a longer one at a time. */
#define MAX_WHOLE_SIZE (12 << 20)
#define MAX_STRETCH_SIZE (3 << 20)

void profiler_events_init(struct profiler_events *events, struct rank_summary *summary,
                          bool keeps_owners)
{
    int64_t window = (int64_t)series_window_size();
    *events = (struct profiler_events){
        summary,
        .groups.summary = summary,
        .other_kernels.summary = summary,
        .keeps_owners = keeps_owners,
        .check = TIME_CHECK_EMPTY,
        .shelf =
            shelf_make(summary->needs.pieces ? (size_t)min64(window, MAX_WHOLE_SIZE) : SIZE_MAX,
                       (size_t)min64(window, MAX_STRETCH_SIZE))};
    events->calls = profiler_calls_new(&events->groups);
    struct shelf *shelf = &events->shelf;
    summary_shelve(summary, shelf);
    profiler_calls_shelve(events->calls, shelf);
    launch_owners_shelve(&events->owners, shelf);
    SHELF_ADD(shelf, events->python.list, LIST_OF_SPANS, start, start);
    SHELF_ADD_KEYED(shelf, events->other_kernels.calls, LIST_OF_KERNELS, call.start, call.end,
                    correlation);
}

static void take_replaced_launch(void *context, const struct trace_event *event)
{
    struct profiler_events *events = context;
    struct trace_event launch = *event;
    launch.start += event->duration;
    profiler_calls_add_launch(events->calls, &launch);
    activity_builder_add_guessed_launch(events->summary, event->correlation,
                                        (struct interval){event->start, launch.start});
}

static void finish_stretch(struct profiler_events *events, const struct stretch *stretch,
                           string_vec *warnings)
{
    struct rank_summary *summary = events->summary;
    launch_owners_replace_lost(&events->owners, &(struct event_sink){take_replaced_launch, events});
    if (events->other_kernels.calls.count)
        profiler_groups_add_idle(&events->groups);
    comm_kernels_finish(&events->other_kernels, warnings);
    profiler_calls_finish(events->calls, stretch);
    activity_builder_cut_overruns(summary, stretch);
    if (stretch->keeps)
        python_calls_make_stacks(&events->python, stretch, &summary->stacks);
    summary_finish_stretch(summary, stretch, events->time_base);
    if (stretch->keeps)
        time_check_add(&events->check, summary);
}

static bool seeks_lost_launches(const struct profiler_events *events)
{
    const struct summary_needs *needs = &events->summary->needs;
    return !events->keeps_owners && !needs->skips_causes && !needs->is_literal;
}

static void walk_stretches(struct profiler_events *events, bool is_survey, string_vec *warnings)
{
    struct rank_summary *summary = events->summary;
    int64_t shift = activity_builder_greatest_shift(summary);
    const int64_vec *cuts = &events->shelf.cuts;
    profiler_groups_forget(&events->groups);
    for (size_t i = 1; i < cuts->count; i++) {
        struct stretch stretch = {
            {cuts->items[i - 1], cuts->items[i]}, .learns = is_survey, .keeps = !is_survey};
        series_free(summary);
        stretch_load(&stretch, &events->shelf, shift);
        if (is_survey && seeks_lost_launches(events))
            activity_builder_count_lost_launches(summary, &stretch);
        finish_stretch(events, &stretch, warnings);
        if (stretch.keeps && !stretch_is_last(&stretch))
            series_send(summary, summary);
    }
}

bool profiler_events_survey(struct profiler_events *events, string_vec *warnings)
{
    struct rank_summary *summary = events->summary;
    shelf_close(&events->shelf);
    if (!events->shelf.is_used && seeks_lost_launches(events))
        activity_builder_count_lost_launches(summary, &WHOLE_FILE);
    for (bool is_done = !events->shelf.is_used;
         !is_done && !activity_builder_lacks_launches(summary);
         is_done = activity_builder_end_survey(summary))
        walk_stretches(events, true, warnings);
    return !activity_builder_lacks_launches(summary);
}

bool profiler_events_finish(struct profiler_events *events, string_vec *warnings,
                            struct error *error)
{
    struct rank_summary *summary = events->summary;
    if (events->shelf.is_used)
        walk_stretches(events, false, warnings);
    else
        finish_stretch(events, &WHOLE_FILE, warnings);
    profiler_calls_warn(events->calls, warnings);
    events->losses.has_gaps |= activity_builder_warn_of_overruns(summary, warnings);
    summary_end(summary, events->time_base, warnings);
    summary->integrity =
        integrity_of(&events->check, &events->losses, summary_path(summary), warnings);
    return !events->groups.are_too_many ||
           FAIL(error, "%s: it has over 10,000 process groups, or over 16 million members in them",
                summary_path(summary));
}

void profiler_events_free(struct profiler_events *events)
{
    shelf_free(&events->shelf);
    launch_owners_free(&events->owners);
    python_calls_free(&events->python);
    profiler_calls_free(events->calls);
    profiler_groups_free(&events->groups);
    VEC_FREE(events->other_kernels.calls);
    kernel_histogram_free(&events->other_kernels.unmatchable);
    VEC_FREE(events->check.steps);
}
