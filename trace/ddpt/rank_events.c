#include "trace/ddpt/rank_events.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "trace/json/json.h"

#define LONGEST_SPAN_NAME 400

static const char *const kind_names[] = {SPAN_KINDS(AS_NAME)};

struct text line_add(struct line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->bytes + line->length, sizeof line->bytes - line->length, format, arguments);
    va_end(arguments);
    line->length += strlen(line->bytes + line->length);
    return (struct text){line->bytes, line->length};
}

struct trace_event rank_events_slice(const char *category, int64_t start, int64_t duration)
{
    return (struct trace_event){.phase = 'X',
                                .category = text_of(category),
                                .process = text_of("recorded"),
                                .start = start,
                                .duration = duration};
}

float rank_events_log_size(const int64_t *factors, size_t count)
{
    double product = 1;
    for (size_t i = 0; i < count; i++)
        product *= (double)max64(factors[i], 0);
    return product >= 1 ? (float)(1 + log(product)) : 0;
}

bool rank_events_wants(struct rank_events *events, int64_t end, bool is_progress)
{
    int64_t *earlier = &events->summary->final.earlier_progress;
    if (end < events->since && is_progress)
        *earlier = max64(*earlier, end);
    return end >= events->since;
}

void rank_events_emit(struct rank_events *events, const struct trace_event *event)
{
    bool is_progress =
        event->role == ROLE_STEP || event->role == ROLE_KERNEL || event->role == ROLE_DEVICE_BUSY;
    if (!rank_events_wants(events, event->start + max64(event->duration, 0), is_progress))
        return;
    if (events->for_timeline)
        events->sink.accept(events->sink.context, event);
    else if (event->role == ROLE_NONE || event->role == ROLE_STEP)
        summary_add_event(events->summary, event);
    else
        held_events_add(&events->held, event);
}

void rank_events_keep_call(struct rank_events *events, const struct call *call)
{
    if (events->for_timeline)
        return;
    if (call->op != OP_SEND_RECV)
        VEC_PUSH(events->summary->calls, *call);
    else if (call->end != UNKNOWN) /* sends and receives are paired by their ends */
        VEC_PUSH(events->summary->p2p, *call);
}

bool rank_events_lists_world(const struct rank_events *events, const struct record *record)
{
    char world[16];
    snprintf(world, sizeof world, "0-%d", events->summary->world_size - 1);
    return events->summary->world_size > 2 &&
           text_equals((struct text){record->text, record->text_length}, text_of(world));
}

void rank_events_instant(struct rank_events *events, const char *name, int64_t time,
                         struct text args)
{
    struct trace_event event = rank_events_slice("ddptrace.rank", time, UNKNOWN);
    event.phase = 'i';
    event.name = text_of(name);
    event.thread = text_of("steps");
    event.args = args;
    rank_events_emit(events, &event);
}

static void emit_step(struct rank_events *events, const struct record *record)
{
    struct line name;
    name.length = 0;
    struct trace_event event =
        rank_events_slice("step", record->time, record->fields[STEP_DURATION]);
    event.role = ROLE_STEP;
    event.step = record->fields[STEP_NUMBER];
    if (events->for_timeline)
        event.name = line_add(&name, "step %" PRId64, event.step);
    event.thread = text_of("steps");
    rank_events_emit(events, &event);
}

void rank_events_name_span(struct rank_events *events, const struct record *record)
{
    struct text id = {(const char *)&record->fields[SPAN_NAME_ID], sizeof(int64_t)};
    struct text name = {record->text,
                        (size_t)min64((int64_t)record->text_length, LONGEST_SPAN_NAME)};
    if (names_intern(&events->span_ids, id) == events->span_names.count)
        VEC_PUSH(events->span_names, json_escape(name));
}

const char *rank_events_span_name(const struct rank_events *events, int64_t id)
{
    size_t index = names_find(&events->span_ids, (struct text){(const char *)&id, sizeof id});
    return index == NO_SUCH_NAME ? NULL : events->span_names.items[index];
}

void rank_events_open_pause(struct rank_events *events)
{
    const struct final_state *final = &events->summary->final;
    if (!events->for_timeline || !span_is_pause(final->phase))
        return;
    struct trace_event event =
        rank_events_slice("phase", final->phase_start, max64(final->time - final->phase_start, 0));
    event.name = text_of(kind_names[final->phase]);
    event.thread = text_of("unfinished");
    event.args = text_of("{\"completed\":false}");
    rank_events_emit(events, &event);
}

static enum event_role role_of_span(int64_t kind)
{
    return kind == SPAN_INPUT     ? ROLE_INPUT
           : kind == SPAN_GC      ? ROLE_GC
           : kind == SPAN_BLOCKED ? ROLE_BLOCKED
           : kind == SPAN_NAMED   ? ROLE_LABEL
           : span_is_pause(kind)  ? ROLE_PAUSE
                                  : ROLE_PHASE;
}

static void emit_span(struct rank_events *events, const struct record *record)
{
    int64_t kind = record->fields[SPAN_KIND], value = record->fields[SPAN_VALUE];
    struct line thread, args;
    thread.length = args.length = 0;
    struct trace_event event =
        rank_events_slice("phase", record->time, record->fields[SPAN_DURATION]);
    const char *name = kind >= SPAN_COMPILE ? rank_events_span_name(events, value) : NULL;
    event.name = text_of(name && kind == SPAN_NAMED ? name : kind_names[kind]);
    event.name_memo = kind == SPAN_NAMED ? NULL : &events->span_memos[kind];
    event.role = role_of_span(kind);
    event.track = record->fields[SPAN_THREAD];
    event.off_cpu = event.role == ROLE_PHASE
                        ? min64(max64(record->fields[SPAN_OFF_CPU], 0), event.duration)
                        : 0;
    event.log_size = rank_events_log_size(record->fields + SPAN_INPUT_SIZE, 1);
    if (!events->for_timeline) {
        /* What lay inside it has left, and would count as its own time. */
        if (event.role == ROLE_LABEL && event.start < events->cut) {
            event.duration = max64(event.start + event.duration - events->cut, 0);
            event.start = events->cut;
        }
        rank_events_emit(events, &event);
        return;
    }
    char *detail = name && kind != SPAN_NAMED ? xformat("{\"detail\":\"%s\"}", name) : NULL;
    event.thread = line_add(&thread, "%" PRId64, record->fields[SPAN_THREAD]);
    if (kind == SPAN_GC)
        event.args = line_add(&args, "{\"generation\":%" PRId64 "}", value);
    else if (kind == SPAN_FORWARD && value)
        event.args = text_of("{\"inferred\":true}");
    else if (detail)
        event.args = text_of(detail);
    rank_events_emit(events, &event);
    free(detail);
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

struct text rank_events_pick_track(struct rank_events *events, enum track_family family,
                                   const struct trace_event *slice)
{
    static const char *const names[] = {"in flight", "NVTX ranges", "GPU busy"};
    int64_vec *tracks = &events->tracks[family];
    size_t track = 0;
    while (track < tracks->count && tracks->items[track] > slice->start)
        track++;
    if (track == tracks->count)
        VEC_PUSH(*tracks, 0);
    tracks->items[track] = slice->start + max64(slice->duration, 0);
    events->track_name.length = 0;
    return line_add(&events->track_name, "%s %zu", names[family], track);
}

/* Made once, since it takes time in proportion to the ranks. */
static const char *member_list(struct rank_events *events, size_t group)
{
    while (events->member_lists.count <= group)
        VEC_PUSH(events->member_lists, NULL);
    const struct group *own = &events->summary->groups.items[group];
    char **list = &events->member_lists.items[group];
    if (*list)
        return *list;
    bool is_world = own->named && !own->on_device && !own->members.count &&
                    own->size == events->summary->world_size;
    *list = is_world ? xformat("0-%d", own->size - 1)
                     : rank_list_format(own->members.items, own->members.count);
    return *list;
}

static struct text call_args(struct rank_events *events, struct line *args, const struct call *call,
                             int64_t root, bool completed)
{
    line_add(args, "{\"group\":\"%s\",\"ranks\":\"%s\"",
             events->summary->groups.items[call->group].name, member_list(events, call->group));
    if (call->sequence != UNKNOWN)
        line_add(args, ",\"sequence\":%" PRId64, call->sequence);
    if (call->bytes != UNKNOWN)
        line_add(args, ",\"bytes\":%" PRId64, call->bytes);
    if (root >= 0)
        line_add(args, ",\"root\":%" PRId64, root);
    return line_add(args, "%s}", completed ? "" : ",\"completed\":false");
}

void rank_events_call(struct rank_events *events, const struct call *call, const char *backend,
                      const struct record *entry, bool completed)
{
    struct line name, thread, args;
    name.length = thread.length = args.length = 0;
    struct trace_event event =
        rank_events_slice("collective", call->start, call->end - call->start);
    /* A call whose exit was lost seems to last for ever, and must not count as a stall. */
    if (call->flags & CALL_BLOCKS_HOST && completed)
        event.role = ROLE_BLOCKED;
    event.track = entry->fields[ENTER_THREAD];
    if (events->for_timeline) {
        event.name = line_add(&name, "%s:%s", backend, call_name(call));
        event.thread = call->flags & CALL_NONBLOCKING || !completed
                           ? rank_events_pick_track(events, TRACKS_OF_CALLS, &event)
                           : line_add(&thread, "%" PRId64, entry->fields[ENTER_THREAD]);
        event.args = call_args(events, &args, call, entry->fields[ENTER_ROOT], completed);
    }
    rank_events_emit(events, &event);
}

void rank_events_free(struct rank_events *events)
{
    for (int family = 0; family < TRACK_FAMILY_COUNT; family++)
        VEC_FREE(events->tracks[family]);
    string_vec_free(&events->member_lists);
    string_vec_free(&events->span_names);
    names_free(&events->span_ids);
    held_events_free(&events->held);
}
