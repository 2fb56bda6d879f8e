#include "trace/kineto/profiler_ops.h"

#include "base/limits.h"
#include "trace/arguments.h"
#include "trace/kineto/profiler_names.h"
#include "trace/kineto/time_bounds.h"
#include "trace/overruns.h"

struct reading {
    struct op_events *events;
    struct time_bounds_finder finder;
};

/* PyTorch leaves these out of its own tables. */
static bool is_hidden(struct text name)
{
    return text_starts(name, "profiler::_record_function_") || text_is(name, "aten::is_leaf") ||
           text_is(name, "aten::output_nr") || text_is(name, "aten::_version");
}

static void add_memory(struct op_events *events, const struct trace_event *event)
{
    int64_t bytes = 0, type = 0;
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);) {
        bytes = text_is(key, "Bytes") ? json_int(value) : bytes;
        type = text_is(key, "Device Type") ? json_int(value) : type;
    }
    /* c10's numbers for CPU, MKLDNN and IDEEP; and for CUDA, HIP, XPU and a private backend. */
    bool on_cpu = type == 0 || type == 2 || type == 5,
         on_device = type == 1 || type == 6 || type == 12 || type == 20;
    bytes = op_value_add(bytes, 0);
    VEC_PUSH(events->memory, (struct memory_record){event->start, on_cpu * bytes, on_device * bytes,
                                                    !text_is(event->name, "[memory]")});
}

static void take_event(void *context, struct trace_event *event, void *memo)
{
    (void)memo;
    struct reading *reading = context;
    struct op_events *events = reading->events;
    struct text name = event->name;
    if (event->start == UNKNOWN)
        return;
    enum op_kind kind = event->phase == 'X' ? op_kind_of(event) : NO_KIND;
    if (event->phase != 'M')
        time_bounds_add(&reading->finder, event->start,
                        kind == NO_KIND || event->duration == UNKNOWN ? 0 : event->duration);
    if (event->phase != 'X') {
        if (text_is(name, "[memory]") || text_is(name, "[OutOfMemory]"))
            add_memory(events, event);
        return;
    }
    if (kind == NO_KIND || event->duration == UNKNOWN || is_hidden(name) ||
        (kind == KIND_PYTHON && !events->grouping.stack_depth))
        return;
    if (kind <= KIND_LABEL)
        origin_note_process(&events->origin, event);
    if (text_starts(name, STEP_PREFIX)) {
        if (kind == KIND_LABEL)
            origin_note_id(&events->origin, event);
        if (kind != KIND_DEVICE_LABEL)
            VEC_PUSH(events->steps,
                     (struct step){text_to_int(text_after(name, strlen(STEP_PREFIX))), event->start,
                                   event->start + event->duration});
        name = text_of(STEP_ROW);
    }
    /* What was open when the profile stopped has not ended on its own thread. */
    if (kind == KIND_LABEL && text_is(json_member(event->args, "finished"), "false"))
        kind = KIND_ASYNC;
    struct op_event *entry = op_events_add(events, event, kind, name);
    /* Kineto widens these by a nanosecond at each end, where it writes nanoseconds. */
    if (kind == KIND_DEVICE_LABEL && event->duration >= 2 &&
        (entry->start % MICROSECOND || entry->end % MICROSECOND)) {
        entry->start++;
        entry->end--;
    }
}

static void take_property(void *context, struct text key, struct text value)
{
    struct op_events *events = ((struct reading *)context)->events;
    if (text_is(key, "baseTimeNanoseconds"))
        events->time_base = min64(max64(json_int(value), 0), MAX_TIME);
    if (!text_is(key, "distributedInfo"))
        return;
    int64_t rank = json_int(json_member(value, "rank")),
            world_size = json_int(json_member(value, "world_size"));
    events->rank = rank >= 0 && rank < MAX_RANKS ? (int)rank : -1;
    events->world_size = world_size > 0 && world_size <= MAX_RANKS ? (int)world_size : 0;
}

static const char *find_exceeded_limit(void *context)
{
    const struct names *texts = &((const struct reading *)context)->events->texts;
    return names_are_too_many(names_count(texts), texts->bytes.count) ? TOO_MANY_NAMES : NULL;
}

/* A file with outlying times is read again, without them. */
static bool read_within(const struct event_producer *producer, struct op_events *events,
                        const char *path, struct time_bounds times, string_vec *warnings,
                        struct error *error)
{
    struct reading reading = {.events = events};
    struct chrome_visitor visitor = {take_event, take_property, &reading, find_exceeded_limit,
                                     .times = times};
    size_t earlier_warnings = warnings->count;
    bool read = producer->run(producer->context, path, &visitor, warnings, error);
    struct time_bounds found = time_bounds_finish(&reading.finder);
    if (!read || times.is_needed || !found.is_needed)
        return read;
    string_vec_cut(warnings, earlier_warnings);
    op_events_free(events);
    *events = (struct op_events){events->grouping, .rank = -1};
    return read_within(producer, events, path, found, warnings, error);
}

static void cut_overruns(op_event_vec *device, const char *path, string_vec *warnings)
{
    struct overruns overruns = {0};
    VEC_EACH (event, *device)
        if (event->kind == KIND_DEVICE)
            overruns_add(&overruns, (struct stream_work){event->track, event->correlation,
                                                         event->start, &event->end});
    VEC_EACH (event, *device)
        if (event->kind == KIND_DEVICE)
            overruns_check(&overruns, (struct stream_work){event->track, event->correlation,
                                                           event->start, &event->end});
    overruns_cut(&overruns, path, warnings);
}

bool profiler_ops_read(const struct event_producer *producer, const struct trace_source *source,
                       struct op_events *events, string_vec *warnings, struct error *error)
{
    if (!read_within(producer, events, source->path, (struct time_bounds){0}, warnings, error))
        return false;
    cut_overruns(&events->device, source->path, warnings);
    return true;
}
