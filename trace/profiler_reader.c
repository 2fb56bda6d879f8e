#include "trace/profiler_reader.h"

#include "trace/chrome_stream.h"
#include "trace/json.h"
#include "trace/profiler_args.h"
#include "trace/profiler_calls.h"
#include "trace/profiler_names.h"

struct reading {
    struct digest *digest;
    struct profiler_calls *calls;
    struct glossary glossary;
    struct size_cache sizes;
    int64_t time_base;
    bool merged;
};

static void take_slice(struct reading *reading, struct trace_event *event)
{
    struct meaning *meaning = glossary_look_up(&reading->glossary, event);
    event->role = meaning->role;
    event->name_memo = &meaning->memo;
    if (meaning->communicates)
        profiler_calls_add_kernel(reading->calls, event);
    else if (event->role == ROLE_CALL)
        profiler_calls_add_host_span(reading->calls, event);
    else if (event->role == ROLE_STEP)
        event->step = text_to_int(text_after(event->name, strlen(STEP_PREFIX)));
    else if (event->role == ROLE_OPERATOR && !reading->digest->skips_causes)
        event->log_size = log_size_of_inputs(&reading->sizes, event);
    else if (event->role == ROLE_LAUNCH || role_is_on_device(event->role))
        read_launch_args(&reading->sizes, event);
    if (meaning->launches_kernel)
        profiler_calls_add_launch(reading->calls, event);
    event->lane = event_lane_key(event);
}

static void take_event(void *context, struct trace_event *event)
{
    struct reading *reading = context;
    if (event->phase == 'X' && event->start != UNKNOWN && event->duration != UNKNOWN)
        take_slice(reading, event);
    reading->digest->event_count++;
    digest_add_event(reading->digest, event);
}

static void take_property(void *context, struct text key, struct text value)
{
    struct reading *reading = context;
    struct digest *digest = reading->digest;
    if (text_is(key, "baseTimeNanoseconds")) {
        reading->time_base = max64(json_int(value), 0);
    } else if (text_is(key, "host_name") && value.length > 2 && value.bytes[0] == '"') {
        free(digest->host);
        digest->host = make_printable(xstrndup(value.bytes + 1, value.length - 2));
    } else if (text_is(key, "distributedInfo")) {
        int64_t rank = json_int(json_member(value, "rank"));
        int64_t world_size = json_int(json_member(value, "world_size"));
        digest->rank = rank >= 0 && rank < MAX_RANKS ? (int)rank : -1;
        digest->world_size = world_size > 0 && world_size <= MAX_RANKS ? (int)world_size : 0;
        profiler_calls_set_groups(reading->calls, json_member(value, "pg_config"));
    } else if (text_is(key, "ddptrace")) {
        reading->merged = true;
    }
}

bool profiler_digest(struct digest *digest, string_vec *warnings, struct error *error)
{
    struct reading reading = {.digest = digest, .calls = profiler_calls_new(digest)};
    struct chrome_visitor visitor = {take_event, take_property, &reading};
    bool read = chrome_stream(digest_path(digest), &visitor, warnings, error);
    if (read && reading.merged)
        read = FAIL(error, "%s: this is the output of ddptrace merge, not a rank's own file",
                    digest_path(digest));
    if (read) {
        profiler_calls_finish(reading.calls, warnings);
        digest_finish(digest, reading.time_base, warnings);
    }
    glossary_free(&reading.glossary);
    profiler_calls_free(reading.calls);
    return read;
}

static void forward_event(void *context, struct trace_event *event)
{
    const struct event_sink *sink = context;
    sink->accept(sink->context, event);
}

static void ignore_property(void *context, struct text key, struct text value)
{
    (void)context, (void)key, (void)value;
}

bool profiler_stream(const char *path, const struct event_sink *sink, struct error *error)
{
    struct chrome_visitor visitor = {forward_event, ignore_property, (void *)sink};
    string_vec already_given = {0};
    bool read = chrome_stream(path, &visitor, &already_given, error);
    string_vec_free(&already_given);
    return read;
}
