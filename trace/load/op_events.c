#include "trace/load/op_events.h"

#include "base/limits.h"
#include "trace/ddpt/rank_reader.h"
#include "trace/kineto/arguments.h"
#include "trace/kineto/chrome_stream.h"
#include "trace/kineto/profiler_names.h"

#define NO_KIND KIND_COUNT

static enum op_kind kind_of(const struct trace_event *event)
{
    static const struct {
        const char *category;
        enum op_kind kind;
    } kinds[] = {{"cpu_op", KIND_OPERATOR},
                 {"cuda_runtime", KIND_RUNTIME},
                 {"kernel", KIND_DEVICE},
                 {"python_function", KIND_PYTHON},
                 {"user_annotation", KIND_LABEL},
                 {"cuda_driver", KIND_RUNTIME},
                 {"gpu_memcpy", KIND_DEVICE},
                 {"gpu_memset", KIND_DEVICE},
                 {"gpu_user_annotation", KIND_DEVICE_LABEL},
                 {"overhead", KIND_RUNTIME},
                 {"xpu_runtime", KIND_RUNTIME},
                 {"Operator", KIND_OPERATOR},
                 {"Runtime", KIND_RUNTIME},
                 {"Kernel", KIND_DEVICE},
                 {"Memcpy", KIND_DEVICE},
                 {"Memset", KIND_DEVICE},
                 {"", KIND_OPERATOR}};
#pragma GCC unroll 32
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_is(event->category, kinds[i].category))
            return kinds[i].kind <= KIND_LABEL && text_starts(event->name, "gloo:") ? KIND_ASYNC
                                                                                    : kinds[i].kind;
    return NO_KIND;
}

static bool is_hidden(struct text name)
{
    return text_starts(name, "profiler::_record_function_") || text_is(name, "aten::is_leaf") ||
           text_is(name, "aten::output_nr") || text_is(name, "aten::_version");
}

static uint32_t keep(struct op_events *events, struct text text)
{
    return (uint32_t)names_intern(&events->texts, text);
}

static void read_arguments(struct op_events *events, struct op_event *entry,
                           const struct trace_event *event)
{
    const struct op_wishes *wishes = &events->wishes;
    bool is_operator = entry->kind <= KIND_LABEL || entry->kind == KIND_ASYNC;
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);) {
        if (text_is(key, "External id") || text_is(key, "external id")) {
            entry->external_id = json_int(value);
            if (is_operator && !wishes->by_shape && !wishes->stack_depth)
                return;
        } else if (text_is(key, "correlation")) {
            entry->correlation = json_int(value);
            if (entry->external_id != UNKNOWN)
                return;
        } else if (wishes->by_shape && (text_is(key, "Input Dims") || text_is(key, "Input dims"))) {
            entry->shapes = keep(events, value);
        } else if (wishes->stack_depth && text_is(key, "Call stack")) {
            entry->stack = keep(events, json_unquote(value));
        } else if (text_is(key, "Sequence number")) {
            entry->sequence = json_int(value);
        } else if (text_is(key, "Fwd thread id")) {
            entry->is_backward = json_int(value) > 0 && !text_has(event->name, "evaluate_function");
        }
    }
}

static struct op_event *add(struct op_events *events, const struct trace_event *event,
                            enum op_kind kind, struct text name)
{
    op_event_vec *list = kind >= KIND_COLLECTIVE ? &events->device : &events->host;
    struct op_event *entry = VEC_ADD(*list);
    entry->start = event->start;
    entry->end = event->start + max64(event->duration, 0);
    entry->external_id = entry->correlation = entry->sequence = UNKNOWN;
    entry->track = event_track_key(event);
    entry->name = keep(events, name);
    entry->shapes = entry->stack = NO_TEXT_KEPT;
    entry->calls = 1;
    entry->kind = kind;
    entry->is_backward = false;
    read_arguments(events, entry, event);
    return entry;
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

static void take_profiled(void *context, struct trace_event *event)
{
    struct op_events *events = context;
    struct text name = event->name;
    if (event->start == UNKNOWN)
        return;
    enum op_kind kind = event->phase == 'X' ? kind_of(event) : NO_KIND;
    if (event->phase != 'M')
        time_census_add(&events->census, event->start,
                        kind == NO_KIND || event->duration == UNKNOWN ? 0 : event->duration);
    if (event->phase != 'X') {
        if (text_is(name, "[memory]") || text_is(name, "[OutOfMemory]"))
            add_memory(events, event);
        return;
    }
    if (kind == NO_KIND || event->duration == UNKNOWN || is_hidden(name) ||
        (kind == KIND_PYTHON && !events->wishes.stack_depth))
        return;
    if (kind <= KIND_LABEL)
        origin_note_process(&events->origin, event);
    if (text_starts(name, STEP_PREFIX)) {
        if (kind != KIND_DEVICE_LABEL)
            VEC_PUSH(events->steps,
                     (struct step){text_to_int(text_after(name, strlen(STEP_PREFIX))), event->start,
                                   event->start + event->duration});
        name = text_of(STEP_ROW);
    }
    /* What was open when the profile stopped has not ended on its own thread. */
    if (kind == KIND_LABEL && text_is(json_member(event->args, "finished"), "false"))
        kind = KIND_ASYNC;
    struct op_event *entry = add(events, event, kind, name);
    /* Kineto widens these by a nanosecond at each end, where it writes nanoseconds. */
    if (kind == KIND_DEVICE_LABEL && event->duration >= 2 &&
        (entry->start % MICROSECOND || entry->end % MICROSECOND)) {
        entry->start++;
        entry->end--;
    }
}

static void take_property(void *context, struct text key, struct text value)
{
    struct op_events *events = context;
    if (!text_is(key, "distributedInfo"))
        return;
    int64_t rank = json_int(json_member(value, "rank")),
            world_size = json_int(json_member(value, "world_size"));
    events->rank = rank >= 0 && rank < MAX_RANKS ? (int)rank : -1;
    events->world_size = world_size > 0 && world_size <= MAX_RANKS ? (int)world_size : 0;
}

static const char *find_excess(void *context)
{
    const struct names *texts = &((const struct op_events *)context)->texts;
    return names_are_too_many(names_count(texts), texts->bytes.count) ? TOO_MANY_NAMES : NULL;
}

static void take_recorded(void *context, const struct trace_event *event)
{
    struct op_events *events = context;
    struct text category = event->category;
    enum op_kind kind = kind_of(event);
    if (event->role == ROLE_STEP) {
        VEC_PUSH(events->steps,
                 (struct step){event->step, event->start, event->start + event->duration});
    } else if (text_is(category, "ddptrace.total")) {
        struct op_event *entry = add(events, event, KIND_DEVICE, event->name);
        entry->end = entry->start +
                     min64(max64(json_int(json_member(event->args, "total_ns")), 0), MAX_DURATION);
        entry->calls =
            (uint32_t)min64(max64(json_int(json_member(event->args, "count")), 0), INT32_MAX);
        entry->sequence = json_int(json_member(event->args, "step"));
    } else if (event->phase == 'X' && text_is(category, "collective")) {
        /* Those in flight together do not nest. */
        add(events, event, text_starts(event->name, "nccl:") ? KIND_COLLECTIVE : KIND_OPERATOR,
            event->name)
            ->track = events->host.count;
    } else if (event->phase == 'X' && (kind == KIND_DEVICE || kind == KIND_RUNTIME)) {
        add(events, event, kind == KIND_DEVICE ? kind : KIND_LAUNCH, event->name);
    }
}

/* Only a summary tells the rank, and what the file has lost. */
static bool read_recorded(struct op_events *events, const struct trace_source *source,
                          string_vec *warnings, struct error *error)
{
    struct rank_summary summary;
    summary_init(&summary);
    summary.needs.skips_causes = true;
    VEC_PUSH(summary.sources, *source);
    bool read = rank_file_summarize(&summary, warnings, error);
    events->rank = summary.rank;
    events->world_size = summary.world_size;
    summary.sources.count = 0; /* only borrowed */
    summary_free(&summary);
    return read && rank_file_stream(source, &(struct event_sink){take_recorded, events}, error);
}

/* A file with absurd times is read again, without them. */
static bool read_profiled(struct op_events *events, const char *path, struct time_bounds times,
                          string_vec *warnings, struct error *error)
{
    struct chrome_visitor visitor = {take_profiled, take_property, events, find_excess,
                                     .times = times};
    size_t earlier_warnings = warnings->count;
    bool read = chrome_stream(path, &visitor, warnings, error);
    struct time_bounds found = time_census_finish(&events->census);
    if (!read || times.is_needed || !found.is_needed)
        return read;
    string_vec_cut(warnings, earlier_warnings);
    op_events_free(events);
    *events = (struct op_events){events->wishes, .rank = -1};
    return read_profiled(events, path, found, warnings, error);
}

bool op_events_read(struct op_events *events, const struct trace_source *source,
                    string_vec *warnings, struct error *error)
{
    events->rank = -1;
    return source->format == FORMAT_RANK_FILE
               ? read_recorded(events, source, warnings, error)
               : read_profiled(events, source->path, (struct time_bounds){0}, warnings, error);
}

void op_events_free(struct op_events *events)
{
    names_free(&events->texts);
    VEC_FREE(events->host);
    VEC_FREE(events->device);
    VEC_FREE(events->memory);
    VEC_FREE(events->steps);
}
