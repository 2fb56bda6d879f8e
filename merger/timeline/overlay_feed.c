#include "merger/timeline/overlay_feed.h"

#include "merger/timeline/digits.h"

struct feed {
    const struct feed_sink *sink;
    int64_t origin;
    int64_vec busy_until; /* by track */
    struct trace_event event;
};

static void send_event(struct feed *feed, char phase, const char *name, const char *category,
                       struct interval time, int64_t arrow)
{
    struct trace_event *event = &feed->event;
    event->phase = phase;
    event->name = text_of(name);
    event->category = text_of(category);
    event->duration = phase == 'X' ? time.end - time.start : UNKNOWN;
    event->extra_count = phase == 'f';
    feed->sink->accept(feed->sink->context,
                       &(struct placed_event){event, max64(time.start - feed->origin, 0),
                                              max64(time.end - feed->origin, 0), arrow,
                                              .is_of_overlay = true});
}

static size_t take_free_track(struct feed *feed, const struct overlay_call *call)
{
    size_t track = 0;
    while (track < feed->busy_until.count && feed->busy_until.items[track] > call->start)
        track++;
    if (track == feed->busy_until.count)
        VEC_PUSH(feed->busy_until, 0);
    feed->busy_until.items[track] = call->end;
    return track;
}

static struct text args_of(char *args, const struct overlay_call *call)
{
    char *at = stpcpy(stpcpy(stpcpy(args, "{\"op\":\""), op_name(call->op)), "\",\"bytes\":");
    at = call->bytes < 0 ? stpcpy(at, "null") : write_number(at, call->bytes);
    at = write_number(stpcpy(at, ",\"last_rank\":"), call->last_rank);
    at = stpcpy(at, call->peer_is_guess ? ",\"peer_is_guess\":true}" : "}");
    return (struct text){args, at - args};
}

static void feed_call(struct feed *feed, const struct overlay_call *call)
{
    char track[48], args[160], *end = stpcpy(track, "collectives");
    size_t number = take_free_track(feed, call);
    if (number)
        end = write_number(stpcpy(end, " "), number + 1);
    feed->event.thread = (struct text){track, end - track};
    feed->event.args = args_of(args, call);
    if (call->split > call->start)
        send_event(feed, 'X', "wait", "ddptrace.wait", (struct interval){call->start, call->split},
                   0);
    if (call->end > call->split)
        send_event(feed, 'X', "transfer", "ddptrace.transfer",
                   (struct interval){call->split, call->end}, 0);
    struct interval moment = {call->split, call->split};
    feed->event.args = (struct text){0};
    for (int i = 0; i < call->arrows_out; i++)
        send_event(feed, 's', "last arrival", "ddptrace.arrow", moment, call->first_arrow_out + i);
    if (call->arrow_in)
        send_event(feed, 'f', "last arrival", "ddptrace.arrow", moment, call->arrow_in);
    feed->event.thread = (struct text){0};
}

static void feed_sample(struct feed *feed, const struct overlay_sample *sample)
{
    char args[48], *end = stpcpy(args, "{\"ms\":");
    end = stpcpy(write_thousandths(end, (sample->lateness + MICROSECOND / 2) / MICROSECOND), "}");
    feed->event.thread = text_of("collectives");
    feed->event.args = (struct text){args, end - args};
    send_event(feed, 'C', "lateness", "ddptrace.lateness",
               (struct interval){sample->time, sample->time}, 0);
    feed->event.args = (struct text){0};
}

void overlay_feed(struct overlay *overlay, int64_t origin, const struct feed_sink *sink)
{
    struct feed feed = {
        sink, origin,
        .event = {.process = text_of("waits"), .extras = {{text_of("bp"), text_of("\"e\"")}}}};
    byte_vec block = {0};
    while (spool_take(&overlay->calls, &block))
        for (size_t at = 0; at < block.count; at += sizeof(struct overlay_call))
            feed_call(&feed, (const struct overlay_call *)(block.items + at));
    while (spool_take(&overlay->samples, &block))
        for (size_t at = 0; at < block.count; at += sizeof(struct overlay_sample))
            feed_sample(&feed, (const struct overlay_sample *)(block.items + at));
    VEC_FREE(feed.busy_until);
}
