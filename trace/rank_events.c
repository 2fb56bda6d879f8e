#include "trace/rank_events.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Text of bounded length, built on the stack. */
struct line {
    char bytes[512];
    size_t length;
};

__attribute__((format(printf, 2, 3))) static struct text add(struct line *line, const char *format,
                                                             ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->bytes + line->length, sizeof line->bytes - line->length, format, arguments);
    va_end(arguments);
    line->length += strlen(line->bytes + line->length);
    return (struct text){line->bytes, line->length};
}

static struct trace_event slice(const char *category, int64_t start, int64_t duration)
{
    return (struct trace_event){.phase = 'X',
                                .category = text_of(category),
                                .process = text_of("recorded"),
                                .start = start,
                                .duration = duration};
}

static void emit(struct rank_events *events, const struct trace_event *event)
{
    events->sink.accept(events->sink.context, event);
}

void rank_events_instant(struct rank_events *events, const char *name, int64_t time,
                         struct text args)
{
    struct trace_event event = slice("ddptrace.rank", time, UNKNOWN);
    event.phase = 'i';
    event.name = text_of(name);
    event.thread = text_of("steps");
    event.args = args;
    emit(events, &event);
}

static void emit_step(struct rank_events *events, const struct record *record)
{
    struct line name = {.length = 0};
    struct trace_event event = slice("step", record->time, record->fields[STEP_DURATION]);
    event.role = ROLE_STEP;
    event.step = record->fields[STEP_NUMBER];
    event.name = add(&name, "step %" PRId64, event.step);
    event.thread = text_of("steps");
    emit(events, &event);
}

static void emit_span(struct rank_events *events, const struct record *record)
{
    static const char *const names[] = {SPAN_KINDS(AS_NAME)};
    int64_t kind = record->fields[SPAN_KIND], value = record->fields[SPAN_VALUE];
    struct line thread = {.length = 0}, args = {.length = 0};
    struct trace_event event = slice("phase", record->time, record->fields[SPAN_DURATION]);
    event.name = text_of(names[kind]);
    event.thread = add(&thread, "%" PRId64, record->fields[SPAN_THREAD]);
    if (kind == SPAN_INPUT || kind == SPAN_GC || kind == SPAN_BLOCKED)
        event.role = ROLE_HOST_STALL;
    if (kind == SPAN_GC)
        event.args = add(&args, "{\"generation\":%" PRId64 "}", value);
    else if (kind == SPAN_FORWARD && value)
        event.args = text_of("{\"inferred\":true}");
    emit(events, &event);
}

bool rank_events_span(struct rank_events *events, const struct record *record)
{
    const int64_t *fields = record->fields;
    int64_t duration = fields[record->kind == RECORD_STEP ? STEP_DURATION : SPAN_DURATION];
    if (duration < 0 || duration > MAX_DURATION)
        return false;
    if (record->kind == RECORD_STEP && fields[STEP_NUMBER] >= 0)
        emit_step(events, record);
    else if (record->kind == RECORD_SPAN && fields[SPAN_KIND] >= 0 &&
             fields[SPAN_KIND] < SPAN_KIND_COUNT)
        emit_span(events, record);
    else
        return false;
    return true;
}

/* Non-blocking calls overlap each other in part, which viewers cannot draw on one lane. */
static size_t free_lane(struct rank_events *events, const struct call *call)
{
    size_t lane = 0;
    while (lane < events->overlap_lanes.count && events->overlap_lanes.items[lane] > call->start)
        lane++;
    if (lane == events->overlap_lanes.count)
        VEC_PUSH(events->overlap_lanes, 0);
    events->overlap_lanes.items[lane] = call->end;
    return lane;
}

static struct text call_args(struct line *args, const struct call *call, const struct group *group,
                             int64_t root, bool completed)
{
    char *ranks = rank_list_format(group->members.items, group->members.count);
    add(args, "{\"group\":\"%s\",\"ranks\":\"%s\"", group->name, ranks);
    free(ranks);
    if (call->sequence != UNKNOWN)
        add(args, ",\"sequence\":%" PRId64, call->sequence);
    if (call->bytes != UNKNOWN)
        add(args, ",\"bytes\":%" PRId64, call->bytes);
    if (root >= 0)
        add(args, ",\"root\":%" PRId64, root);
    return add(args, "%s}", completed ? "" : ",\"completed\":false");
}

void rank_events_call(struct rank_events *events, const struct call *call, const char *backend,
                      const struct group *group, const struct record *entry, bool completed)
{
    struct line name, thread, args;
    name.length = thread.length = args.length = 0;
    struct trace_event event = slice("collective", call->start, call->end - call->start);
    /* A call whose exit was lost seems to last for ever, and must not count as a stall. */
    if (call->flags & CALL_BLOCKS_HOST && completed)
        event.role = ROLE_HOST_STALL;
    if (events->for_viewer) {
        event.name = add(&name, "%s:%s", backend, op_name(call->op));
        event.thread = call->flags & CALL_NONBLOCKING || !completed
                           ? add(&thread, "in flight %zu", free_lane(events, call))
                           : add(&thread, "%" PRId64, entry->fields[ENTER_THREAD]);
        event.args = call_args(&args, call, group, entry->fields[ENTER_ROOT], completed);
    }
    emit(events, &event);
}

void rank_events_free(struct rank_events *events)
{
    VEC_FREE(events->overlap_lanes);
}
