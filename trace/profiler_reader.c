#include "trace/profiler_reader.h"

#include "trace/chrome_stream.h"
#include "trace/json.h"
#include "trace/profiler_calls.h"

struct reading {
    struct digest *digest;
    struct profiler_calls *calls;
    int64_t time_base;
    bool merged;
};

static bool is_either(struct text category, const char *current, const char *of_2021)
{
    return text_is(category, current) || text_is(category, of_2021);
}

/* Kernel names are all that marks the communication libraries' kernels. */
static bool is_communication_kernel(struct text name)
{
    return text_has(name, "nccl") || text_has(name, "rccl") || text_has(name, "mscclKernel");
}

static void take_host_span(struct reading *reading, struct trace_event *event)
{
    static const char step_prefix[] = "ProfilerStep#";
    if (text_starts(event->name, "aten::")) {
        event->role = ROLE_HOST_COMPUTE;
    } else if (text_starts(event->name, step_prefix)) {
        event->step = text_to_int(text_after(event->name, strlen(step_prefix)));
        event->role = event->step >= 0 ? ROLE_STEP : ROLE_NONE;
    } else if (text_starts(event->name, "enumerate(DataLoader)")) {
        event->role = ROLE_HOST_STALL;
    } else {
        profiler_calls_add_host_span(reading->calls, event);
    }
}

static void take_slice(struct reading *reading, struct trace_event *event)
{
    struct text category = event->category;
    if (is_either(category, "kernel", "Kernel")) {
        if (is_communication_kernel(event->name))
            profiler_calls_add_kernel(reading->calls, event);
        else
            event->role = ROLE_DEVICE_COMPUTE;
    } else if (is_either(category, "cuda_runtime", "Runtime") || text_is(category, "cuda_driver")) {
        if (text_has(event->name, "Launch"))
            profiler_calls_add_launch(reading->calls, event);
    } else if (is_either(category, "cpu_op", "Operator") || text_is(category, "user_annotation") ||
               !category.bytes) {
        take_host_span(reading, event);
    }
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
