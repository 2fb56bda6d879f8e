#include "merger/timeline/rank_feed.h"

#include <inttypes.h>
#include <stdio.h>

#include "trace/kineto/profiler_names.h"
#include "trace/load/job.h"

#define OVERLAY_PROCESS "waits"

struct feed {
    const struct rank_plan *plan;
    const struct feed_sink *sink;
    struct track_table *tracks;
    struct name_classifier classifier;
    int64_t time_base;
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
        bool is_stack = event->start != 0 && text_is(event->category, "python_function");
        if (is_stack && end < plan->origin)
            return;
        /* --last cuts into the slices that are open then. */
        start = is_stack || plan->wanted.start >= plan->origin ? max64(start, plan->origin) : start;
    }
    feed->untimed += start < plan->origin || (event->phase != 'M' && event->start == UNKNOWN);
    int64_t shown = max64(start - plan->origin, 0);
    feed->sink->accept(feed->sink->context,
                       &(struct placed_event){event, shown, shown + max64(end - start, 0), 0});
}

static void feed_overlay_event(const struct feed *feed, struct trace_event *event,
                               struct interval time, int64_t arrow)
{
    int64_t origin = feed->plan->origin;
    event->process = text_of(OVERLAY_PROCESS);
    event->duration = event->phase == 'X' ? time.end - time.start : UNKNOWN;
    feed->sink->accept(feed->sink->context,
                       &(struct placed_event){event, max64(time.start - origin, 0),
                                              max64(time.end - origin, 0), arrow});
}

static void feed_arrows(const struct feed *feed, const struct overlay_call *call, struct text track)
{
    struct interval moment = {call->split, call->split};
    struct trace_event event = {'s', .name = text_of("last arrival"), text_of("ddptrace.arrow"),
                                .thread = track};
    for (int i = 0; i < call->arrows_out; i++)
        feed_overlay_event(feed, &event, moment, call->first_arrow_out + i);
    event.phase = 'f';
    event.extra_count = 1;
    event.extras[0].key = text_of("bp");
    event.extras[0].value = text_of("\"e\"");
    if (call->arrow_in)
        feed_overlay_event(feed, &event, moment, call->arrow_in);
}

static void feed_call(const struct feed *feed, const struct overlay_call *call, size_t track_number)
{
    char track[40] = "collectives", args[128], bytes[24] = "null";
    if (track_number)
        snprintf(track, sizeof track, "collectives %zu", track_number + 1);
    if (call->bytes != UNKNOWN)
        snprintf(bytes, sizeof bytes, "%" PRId64, call->bytes);
    snprintf(args, sizeof args, "{\"op\":\"%s\",\"bytes\":%s,\"last_rank\":%d%s}",
             op_name(call->op), bytes, call->last_rank,
             call->peer_is_guess ? ",\"peer_is_guess\":true" : "");
    struct trace_event event = {'X', .name = text_of("wait"), text_of("ddptrace.wait"),
                                .thread = text_of(track), .args = text_of(args)};
    if (call->split > call->start)
        feed_overlay_event(feed, &event, (struct interval){call->start, call->split}, 0);
    event.name = text_of("transfer");
    event.category = text_of("ddptrace.transfer");
    if (call->end > call->split)
        feed_overlay_event(feed, &event, (struct interval){call->split, call->end}, 0);
    if (call->arrow_in || call->arrows_out)
        feed_arrows(feed, call, event.thread);
}

static void feed_overlay(const struct feed *feed)
{
    int64_vec busy_until = {0}; /* by track */
    VEC_EACH (call, feed->plan->overlay.calls) {
        size_t track = 0;
        while (track < busy_until.count && busy_until.items[track] > call->start)
            track++;
        if (track == busy_until.count)
            VEC_PUSH(busy_until, 0);
        busy_until.items[track] = call->end;
        feed_call(feed, call, track);
    }
    VEC_FREE(busy_until);
    VEC_EACH (sample, feed->plan->overlay.samples) {
        char args[48];
        snprintf(args, sizeof args, "{\"ms\":%.3f}", (double)sample->lateness / MILLISECOND);
        struct trace_event event = {'C', .name = text_of("lateness"), text_of("ddptrace.lateness"),
                                    .thread = text_of("collectives"), .args = text_of(args)};
        feed_overlay_event(feed, &event, (struct interval){sample->time, sample->time}, 0);
    }
}

bool rank_feed(const struct rank_plan *plan, const struct feed_sink *sink,
               struct track_table *tracks, string_vec *warnings, struct error *error)
{
    struct feed feed = {plan, sink, .tracks = tracks};
    bool read = true;
    VEC_EACH (source, plan->sources) {
        feed.time_base = source->time_base;
        feed.untimed = 0;
        read = read && job_stream(source, &(struct event_sink){feed_event, &feed}, error);
        sink->end_file(sink->context);
        if (feed.untimed)
            WARN(warnings, "%s: put %zu event%s with no usable timestamp at time 0.", source->path,
                 feed.untimed, plural(feed.untimed));
    }
    profiler_names_free(&feed.classifier);
    feed_overlay(&feed);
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
