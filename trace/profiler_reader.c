#include "trace/profiler_reader.h"

#include <strings.h>

#include "trace/chrome_stream.h"
#include "trace/json.h"
#include "trace/profiler_args.h"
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

static bool has_any_case(struct text name, const char *part)
{
    size_t length = strlen(part);
    for (size_t i = 0; i + length <= name.length; i++)
        if ((name.bytes[i] | 0x20) == part[0] && strncasecmp(name.bytes + i, part, length) == 0)
            return true;
    return false;
}

static bool is_garbage_collection(struct text name)
{
    return text_is(name, "Python GC") || text_has(name, "gc.collect") ||
           text_is(name, "<built-in function collect>") || has_any_case(name, "garbage");
}

static void take_host_span(struct reading *reading, struct trace_event *event)
{
    static const char step_prefix[] = "ProfilerStep#";
    struct text name = event->name;
    if (text_starts(name, "aten::")) {
        event->role = ROLE_OPERATOR;
        event->log_size = log_size_of_inputs(event->args);
    } else if (text_starts(name, step_prefix)) {
        event->step = text_to_int(text_after(name, strlen(step_prefix)));
        event->role = event->step >= 0 ? ROLE_STEP : ROLE_NONE;
    } else if (profiler_calls_add_host_span(reading->calls, event)) {
        event->role = ROLE_CALL;
    } else if (has_any_case(name, "dataload") || has_any_case(name, "data_load")) {
        event->role = ROLE_INPUT;
    } else {
        event->role = is_garbage_collection(name) ? ROLE_GC : ROLE_SPAN;
    }
}

static void take_runtime_call(struct reading *reading, struct trace_event *event)
{
    bool launches_kernel = text_has(event->name, "Launch");
    if (launches_kernel || text_has(event->name, "Memcpy") || text_has(event->name, "Memset")) {
        event->role = ROLE_LAUNCH;
        read_launch_args(event);
    } else {
        event->role = text_has(event->name, "Synchronize") ? ROLE_DEVICE_WAIT : ROLE_SPAN;
    }
    if (launches_kernel)
        profiler_calls_add_launch(reading->calls, event);
}

static void take_slice(struct reading *reading, struct trace_event *event)
{
    struct text category = event->category;
    bool is_kernel = is_either(category, "kernel", "Kernel");
    if (is_kernel && is_communication_kernel(event->name)) {
        profiler_calls_add_kernel(reading->calls, event);
    } else if (is_kernel || is_either(category, "gpu_memcpy", "Memcpy") ||
               is_either(category, "gpu_memset", "Memset")) {
        event->role = is_kernel ? ROLE_KERNEL : ROLE_DEVICE_COPY;
        read_launch_args(event);
    } else if (is_either(category, "cuda_runtime", "Runtime") || text_is(category, "cuda_driver")) {
        take_runtime_call(reading, event);
    } else if (is_either(category, "cpu_op", "Operator") || text_is(category, "user_annotation") ||
               !category.bytes) {
        take_host_span(reading, event);
    } else if (is_garbage_collection(event->name)) {
        event->role = text_is(category, "gpu_user_annotation") ? ROLE_NONE : ROLE_GC;
    } else if (text_is(category, "python_function")) {
        event->role = ROLE_SPAN;
    }
    event->lane = hash_bytes(hash_bytes(HASH_SEED, event->process.bytes, event->process.length) + 1,
                             event->thread.bytes, event->thread.length);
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
