#include "trace/ddpt/rank_messages.h"

#include <inttypes.h>

#include "base/error.h"
#include "trace/format/rank_format_p2p.h"

#define FEW_COLLECTIVES 3 /* too few to infer steps from */

static int rank_at(const struct open_message *message, int64_t index)
{
    if (index < 0 || (size_t)index >= message->member_count)
        return -1;
    return message->members ? message->members[index] : (int)index;
}

static int tag_in(int64_t field)
{
    return field >= 0 && field <= INT32_MAX ? (int)field : -1;
}

void rank_messages_enter(struct rank_messages *messages, const struct rank_summary *summary,
                         const struct record *entry, const struct recorded_group *recorded,
                         const char *backend)
{
    const int64_t *fields = entry->fields;
    const struct group *group = &summary->groups.items[recorded->index];
    const int_vec *members = recorded->order.count ? &recorded->order : &group->members;
    bool is_world = !members->count && group->size == summary->world_size;
    unsigned flags = (unsigned)fields[ENTER_FLAGS];
    struct open_message message = {
        fields[ENTER_CALL],
        fields[ENTER_THREAD],
        flags & CALL_BLOCKS_HOST ? entry->time : UNKNOWN,
        {.start = entry->time,
         .issued = entry->time,
         .bytes = known_or_unknown(fields[ENTER_BYTES]),
         .sequence = known_or_unknown(fields[ENTER_SEQUENCE]),
         .group = recorded->index,
         .op = OP_SEND_RECV,
         .flags = CALL_NAMES_PEER | (flags & CALL_SENDS ? CALL_SENDS : CALL_RECEIVES) |
                  (flags & CALL_NONBLOCKING ? CALL_NONBLOCKING : CALL_BLOCKS_HOST),
         .tag = tag_in(fields[ENTER_TAG])},
        backend,
        members->items,
        .member_count = is_world ? (size_t)group->size : members->count};
    message.call.peer = rank_at(&message, fields[ENTER_ROOT]);
    size_t at = VEC_PARTITION(open, messages->open, open->id <= message.id);
    VEC_PUSH(messages->open, message);
    struct open_message *place = &messages->open.items[at];
    memmove(place + 1, place, (messages->open.count - 1 - at) * sizeof *place);
    *place = message;
}

static struct open_message *find(struct rank_messages *messages, int64_t id)
{
    size_t at = VEC_PARTITION(open, messages->open, open->id <= id);
    struct open_message *message = at ? &messages->open.items[at - 1] : NULL;
    return message && message->id == id && !message->has_ended ? message : NULL;
}

void rank_messages_wait(struct rank_messages *messages, const struct record *wait)
{
    struct open_message *message = find(messages, wait->fields[WAIT_CALL]);
    if (message)
        message->awaited = wait->fields[WAIT_BEGINS] ? wait->time : UNKNOWN;
}

/* From the posting on. It lies on its thread's track if the thread was blocked throughout. */
static void emit_slice(struct rank_events *events, const struct open_message *message,
                       const char *name, int64_t posted, bool completed)
{
    const struct call *call = &message->call;
    struct line title, thread, args;
    title.length = thread.length = args.length = 0;
    struct trace_event event = rank_events_slice("collective", posted, call->end - posted);
    if (events->for_timeline) {
        event.name = line_add(&title, "%s:%s", message->backend, name);
        event.thread = completed && call->start <= posted
                           ? line_add(&thread, "%" PRId64, message->thread)
                           : rank_events_pick_track(events, TRACKS_OF_CALLS, &event);
        line_add(&args, "{\"group\":\"%s\"", events->summary->groups.items[call->group].name);
        if (call->peer >= 0)
            line_add(&args, ",\"peer\":%d", call->peer);
        if (call->tag >= 0)
            line_add(&args, ",\"tag\":%" PRId64, call->tag);
        if (call->bytes != UNKNOWN)
            line_add(&args, ",\"bytes\":%" PRId64, call->bytes);
        event.args = line_add(&args, "%s}", completed ? "" : ",\"completed\":false");
    }
    rank_events_emit(events, &event);
}

/* Once for all the messages of one wait. A timeline needs none where the call itself shows it. */
static void emit_wait(struct rank_messages *messages, struct rank_events *events,
                      const struct open_message *message, int64_t posted)
{
    struct interval wait = {message->call.start, message->call.end};
    if (wait.start == wait.end || (events->for_timeline && wait.start <= posted) ||
        (wait.start == messages->last_wait.start && wait.end == messages->last_wait.end))
        return;
    messages->last_wait = wait;
    rank_events_span(events, &(struct record){RECORD_SPAN, wait.start, SPAN_FIELDS,
                                              .fields = {[SPAN_DURATION] = wait.end - wait.start,
                                                         [SPAN_KIND] = SPAN_BLOCKED,
                                                         [SPAN_THREAD] = message->thread}});
}

static void leave_open(struct rank_events *events, const struct open_message *message,
                       int64_t failed_at)
{
    const struct call *call = &message->call;
    bool blocks = message->awaited != UNKNOWN;
    VEC_PUSH(events->summary->final.open_calls,
             (struct open_call){call->group, call->sequence, call->bytes, UNKNOWN,
                                blocks ? message->awaited : call->issued, failed_at, -1,
                                OP_SEND_RECV, PROGRESS_STARTED, .blocks = blocks,
                                .flags = call->flags, .peer = call->peer, .tag = call->tag});
}

static void close_message(struct rank_messages *messages, struct rank_events *events,
                          struct open_message *message, const struct record *exit)
{
    const int64_t *fields = exit->fields;
    struct call *call = &message->call;
    int64_t posted = call->issued;
    bool failed = fields[EXIT_FAILED], is_message = !(fields[EXIT_FLAGS] & EXIT_NO_MESSAGE);
    call->end = max64(exit->time, posted);
    call->start = call->end - max64(min64(fields[EXIT_WAITED], min64(MAX_DURATION, call->end)), 0);
    call->issued = min64(posted, call->start);
    if (fields[EXIT_FLAGS] & EXIT_FOLLOWS_GAP && messages->last_end)
        intervals_add(&messages->gaps, messages->last_end, call->end);
    messages->last_end = call->end;
    if (!rank_events_wants(events, call->end, !failed))
        return;
    message->thread = fields[EXIT_THREAD];
    if (failed) {
        messages->failed++;
        leave_open(events, message, call->end);
        emit_slice(events, message, call_name(call), posted, false);
        return;
    }
    call->peer = rank_at(message, fields[EXIT_PEER]);
    call->tag = tag_in(fields[EXIT_TAG]);
    call->bytes = known_or_unknown(fields[EXIT_BYTES]);
    call->sequence = known_or_unknown(fields[EXIT_SEQUENCE]);
    call->flags |= fields[EXIT_FLAGS] & EXIT_SHARED_WAIT ? CALL_SHARES_KERNEL : 0;
    emit_wait(messages, events, message, posted);
    emit_slice(events, message,
               is_message                       ? call_name(call)
               : call->flags & CALL_BLOCKS_HOST ? "probe"
                                                : "cancelled",
               posted, true);
    if (is_message)
        rank_events_keep_call(events, call);
}

bool rank_messages_exit(struct rank_messages *messages, struct rank_events *events,
                        const struct record *exit)
{
    struct open_message *message = find(messages, exit->fields[EXIT_CALL]);
    if (!message)
        return false;
    close_message(messages, events, message, exit);
    message->has_ended = true;
    if (2 * ++messages->ended > messages->open.count) {
        VEC_KEEP(open, messages->open, !open->has_ended);
        messages->ended = 0;
    }
    return true;
}

/* With nothing else to tell steps by, a gap in a flood would pass for one long step. */
void rank_messages_add_gaps(const struct rank_messages *messages, struct rank_summary *summary)
{
    if (summary->steps.count ||
        messages->earlier_collectives + summary->calls.count > FEW_COLLECTIVES)
        return;
    VEC_EACH (gap, messages->gaps)
        intervals_add(&summary->untraced, gap->start, gap->end);
    intervals_normalise(&summary->untraced);
}

void rank_messages_finish(const struct rank_messages *messages, struct rank_events *events,
                          string_vec *warnings)
{
    VEC_EACH (open, messages->open) {
        if (open->has_ended)
            continue;
        struct open_message message = *open;
        message.call.end = max64(events->summary->final.time, message.call.issued);
        leave_open(events, &message, UNKNOWN);
        emit_slice(events, &message, call_name(&message.call), message.call.issued, false);
    }
    if (messages->failed)
        WARN(warnings, "%s: %zu of its sends and receives failed.", summary_path(events->summary),
             messages->failed);
    rank_messages_add_gaps(messages, events->summary);
}

void rank_messages_free(struct rank_messages *messages)
{
    VEC_FREE(messages->gaps);
    VEC_FREE(messages->open);
}
