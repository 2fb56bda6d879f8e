#include "trace/op_events.h"

#include "trace/arguments.h"

enum op_kind op_kind_of(const struct trace_event *event)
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
                 {"cuda_graph", KIND_DEVICE},
                 {"mpi_call", KIND_RUNTIME},
                 {"mpi_wait", KIND_RUNTIME},
                 {"", KIND_OPERATOR}};
#pragma GCC unroll 32
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_is(event->category, kinds[i].category))
            return kinds[i].kind <= KIND_LABEL && text_starts(event->name, "gloo:") ? KIND_ASYNC
                                                                                    : kinds[i].kind;
    return NO_KIND;
}

static uint32_t keep(struct op_events *events, struct text text)
{
    return (uint32_t)names_intern(&events->texts, text);
}

static void read_arguments(struct op_events *events, struct op_event *entry,
                           const struct trace_event *event)
{
    const struct op_grouping *grouping = &events->grouping;
    bool is_operator = entry->kind <= KIND_LABEL || entry->kind == KIND_ASYNC;
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);) {
        if (text_is(key, "External id") || text_is(key, "external id")) {
            entry->external_id = json_int(value);
            if (is_operator && !grouping->by_shape && !grouping->stack_depth)
                return;
        } else if (text_is(key, "correlation")) {
            entry->correlation = json_int(value);
            if (entry->external_id != UNKNOWN)
                return;
        } else if (grouping->by_shape &&
                   (text_is(key, "Input Dims") || text_is(key, "Input dims"))) {
            entry->shapes = keep(events, value);
        } else if (grouping->stack_depth && text_is(key, "Call stack")) {
            entry->stack = keep(events, json_unquote(value));
        } else if (text_is(key, "Sequence number")) {
            entry->sequence = json_int(value);
        } else if (text_is(key, "Fwd thread id")) {
            entry->is_backward = json_int(value) > 0 && !text_has(event->name, "evaluate_function");
        }
    }
}

struct op_event *op_events_add(struct op_events *events, const struct trace_event *event,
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

void op_events_free(struct op_events *events)
{
    names_free(&events->texts);
    VEC_FREE(events->host);
    VEC_FREE(events->device);
    VEC_FREE(events->memory);
    VEC_FREE(events->steps);
}
