#include "merger/timeline/rank_feed.h"

#include <stdio.h>

#include "merger/timeline/overlay_feed.h"
#include "trace/kineto/profiler_names.h"
#include "trace/load/job.h"

struct feed {
    const struct rank_plan *plan;
    const struct feed_sink *sink;
    struct track_table *tracks;
    struct name_classifier classifier;
    int64_t time_base, events;
    size_t untimed;
};

/* The lowest --detail level that shows the event. */
static enum timeline_detail detail_of(struct feed *feed, const struct trace_event *event)
{
    struct text category = event->category;
    if (text_is(category, "collective") || text_is(category, "step") ||
        text_is(category, "ddptrace.rank"))
        return SHOW_COLLECTIVES;
    if (text_is(category, "ddptrace.launch"))
        return SHOW_ALL;
    if (text_starts(category, "ddptrace."))
        return SHOW_GPU;
    if (event->phase != 'X')
        return SHOW_ALL;
    const struct name_info *info = profiler_names_classify(&feed->classifier, event);
    if (info->communicates || info->role == ROLE_STEP ||
        (info->role == ROLE_CALL && text_starts(event->name, "gloo:")))
        return SHOW_COLLECTIVES;
    return role_is_on_device(info->role) || text_is(category, "gpu_user_annotation") ? SHOW_GPU
                                                                                     : SHOW_ALL;
}

static void feed_event(void *context, const struct trace_event *event)
{
    struct feed *feed = context;
    const struct rank_plan *plan = feed->plan;
    int64_t place = feed->events++;
    if (event->phase == 'M' && track_table_take_metadata(feed->tracks, event))
        return;
    if (plan->detail != SHOW_ALL && detail_of(feed, event) > plan->detail)
        return;
    int64_t start = plan->origin, end = start;
    if (event->phase != 'M' && event->start != UNKNOWN) {
        int64_t time = event->start + feed->time_base;
        start = clock_to_common(&plan->clock, time);
        end = event->duration > 0 ? clock_to_common(&plan->clock, time + event->duration) : start;
        if (end < plan->wanted.start || start > plan->wanted.end)
            return;
        /* Stacks are sampled before a rank joins the job, which is where its timeline begins. */
        bool is_stack = start < plan->origin && event->start != 0 &&
                        text_is(event->category, "python_function");
        if (is_stack && end < plan->origin)
            return;
        /* --last cuts into the slices that are open then. */
        start = is_stack || plan->wanted.start >= plan->origin ? max64(start, plan->origin) : start;
    }
    feed->untimed += start < plan->origin || (event->phase != 'M' && event->start == UNKNOWN);
    int64_t shown = max64(start - plan->origin, 0);
    feed->sink->accept(
        feed->sink->context,
        &(struct placed_event){event, shown, shown + max64(end - start, 0), .place = place});
}

bool rank_feed(const struct rank_plan *plan, struct overlay *const *overlays,
               const struct feed_sink *sink, struct track_table *tracks, string_vec *warnings,
               struct error *error)
{
    struct feed feed = {plan, sink, .tracks = tracks};
    bool read = true;
    VEC_EACH (source, plan->sources) {
        feed.time_base = source->time_base;
        feed.untimed = feed.events = 0;
        read = read && sink->begin_file(sink->context, source, error) &&
               job_stream(source, &(struct event_sink){feed_event, &feed}, error);
        if (feed.untimed)
            WARN(warnings, "%s: put %zu event%s with no usable timestamp at time 0.", source->path,
                 feed.untimed, plural(feed.untimed));
    }
    profiler_names_free(&feed.classifier);
    if (plan->overlay != NO_OVERLAY)
        overlay_feed(&(*overlays)[plan->overlay], plan->origin, sink);
    return read;
}

char *rank_process_title(const struct rank_plan *plan, const struct track_entry *process)
{
    /* Zero-padded, since some viewers sort by name. */
    int width = snprintf(NULL, 0, "%d", plan->world_size - 1);
    return xformat("rank %0*d%s%s%s%s%s%s%s", width, plan->rank, plan->host ? " (" : "",
                   plan->host ? plan->host : "", plan->host ? ")" : "", process->name[0] ? " " : "",
                   process->name, process->label ? " " : "", process->label ? process->label : "");
}
