#include "trace/ddpt/rank_calls.h"

#include <inttypes.h>

#include "base/error.h"

static const char *backend_name(int64_t backend)
{
    return backend == BACKEND_MPI    ? "mpi"
           : backend == BACKEND_GLOO ? "gloo"
           : backend == BACKEND_NCCL ? "nccl"
                                     : "other";
}

const struct recorded_group *rank_calls_group(const struct rank_calls *calls, int64_t id)
{
    /* Ids mostly count from 0 or 1. */
    for (uint64_t at = (uint64_t)id - (id > 0); at <= (uint64_t)id && at < calls->groups.count;
         at++)
        if (calls->groups.items[at].id == id)
            return &calls->groups.items[at];
    size_t index = names_find(&calls->ids, (struct text){(const char *)&id, sizeof id});
    return index == NO_SUCH_NAME ? NULL : &calls->groups.items[index];
}

static void name_by_hash(struct rank_calls *calls, struct group *group, const int64_t *fields)
{
    size_t known = names_count(&calls->communicators);
    struct text hash = {(const char *)&fields[GROUP_HASH], sizeof *fields};
    group->named = names_intern(&calls->communicators, hash) == known;
    calls->has_several_members |= !group->named;
    if (group->named)
        group->name = xformat("nccl group %016" PRIx64, (uint64_t)fields[GROUP_HASH]);
    else
        group->size = 1;
}

/* Returns them as they were, unless they were sorted already. */
static int_vec sort_members(int_vec *members)
{
    int_vec order = {0};
    size_t sorted = 1;
    while (sorted < members->count && members->items[sorted - 1] < members->items[sorted])
        sorted++;
    if (sorted >= members->count)
        return order;
    VEC_EACH (member, *members)
        VEC_PUSH(order, *member);
    VEC_SORT(*members, compare_int);
    return order;
}

static void take_group(struct rank_calls *calls, const struct record *record)
{
    const int64_t *fields = record->fields;
    if (rank_calls_group(calls, fields[GROUP_ID]))
        return;
    struct group group = {.size = (int)min64(max64(fields[GROUP_SIZE], 0), MAX_RANKS),
                          .on_device = fields[GROUP_BACKEND] == BACKEND_NCCL,
                          .own_index = (int)min64(max64(fields[GROUP_OWN_INDEX], 0), MAX_RANKS),
                          .last_order = UNKNOWN,
                          .last_entry = UNKNOWN};
    bool is_world = group.size == calls->events->summary->world_size && !group.on_device &&
                    rank_events_lists_world(calls->events, record);
    group.named = is_world ||
                  rank_list_parse((struct text){record->text, record->text_length}, &group.members);
    if (!group.named)
        VEC_FREE(group.members);
    if (fields[GROUP_LAST_ENTRY] > 0)
        group_note_entry(&group, known_or_unknown(fields[GROUP_LAST_ORDER]),
                         min64(fields[GROUP_LAST_ENTRY], MAX_TIME));
    int_vec order = sort_members(&group.members);
    if (fields[GROUP_HASH])
        name_by_hash(calls, &group, fields);
    if (!group.name)
        group.name = xformat("%s group %" PRId64, backend_name(fields[GROUP_BACKEND]),
                             fields[group.named ? GROUP_ORDINAL : GROUP_ID]);
    names_intern(&calls->ids, (struct text){(const char *)&fields[GROUP_ID], sizeof *fields});
    size_t index = VEC_PUSH(calls->events->summary->groups, group);
    VEC_PUSH(calls->groups, (struct recorded_group){index, fields[GROUP_ID], fields[GROUP_BACKEND],
                                                    fields[GROUP_SOURCE], order});
}

static int64_t order_of(const struct recorded_group *group, int64_t sequence)
{
    return known_or_unknown(call_order(group->backend, sequence));
}

static void take_entry(struct rank_calls *calls, const struct record *entry)
{
    const struct recorded_group *group = rank_calls_group(calls, entry->fields[ENTER_GROUP]);
    bool is_message = entry->fields[ENTER_OP] == OP_SEND_RECV;
    if (group && is_message && entry->fields[ENTER_FLAGS] & CALL_NAMES_PEER) {
        rank_messages_enter(&calls->messages, calls->events->summary, entry, group,
                            backend_name(group->backend));
        return;
    }
    if (group && !is_message)
        group_note_entry(&calls->events->summary->groups.items[group->index],
                         order_of(group, entry->fields[ENTER_SEQUENCE]), entry->time);
    VEC_PUSH(calls->entries, *entry);
}

enum outcome {
    COMPLETED,
    FAILED,
    NO_EXIT
};

static void close_call(struct rank_calls *calls, const struct record *entry, int64_t end,
                       enum outcome outcome)
{
    const int64_t *fields = entry->fields;
    const struct recorded_group *group = rank_calls_group(calls, fields[ENTER_GROUP]);
    if (!group) {
        calls->orphans++;
        return;
    }
    bool known_op = fields[ENTER_OP] >= 0 && fields[ENTER_OP] < OP_COUNT;
    struct call call = {.start = entry->time,
                        .end = max64(end, entry->time),
                        .issued = entry->time,
                        .bytes = known_or_unknown(fields[ENTER_BYTES]),
                        .sequence = known_or_unknown(fields[ENTER_SEQUENCE]),
                        .group = group->index,
                        .root = (int)fields[ENTER_ROOT],
                        .op = known_op ? (enum collective_op)fields[ENTER_OP] : OP_UNKNOWN,
                        .flags = (unsigned)fields[ENTER_FLAGS] & CALL_RECORDED_FLAGS};
    if (!rank_events_wants(calls->events, call.end, outcome == COMPLETED))
        return;
    rank_events_call(calls->events, &call, backend_name(group->backend), entry,
                     outcome == COMPLETED);
    if (call.op != OP_SEND_RECV)
        call.flags &= ~(unsigned)(CALL_SENDS | CALL_RECEIVES | CALL_NAMES_PEER);
    int64_t failed_at = outcome == FAILED ? call.end : UNKNOWN;
    if (outcome != COMPLETED)
        call.end = UNKNOWN;
    rank_events_keep_call(calls->events, &call);
    if (outcome != COMPLETED)
        VEC_PUSH(calls->events->summary->final.open_calls,
                 (struct open_call){call.group, call.sequence, call.bytes,
                                    order_of(group, call.sequence), call.start, failed_at,
                                    call.root, call.op, PROGRESS_STARTED,
                                    .blocks = !(call.flags & CALL_NONBLOCKING), .flags = call.flags,
                                    .peer = -1, .tag = -1});
}

static void take_exit(struct rank_calls *calls, const struct record *exit)
{
    calls->last_exit = exit->time;
    if (rank_messages_exit(&calls->messages, calls->events, exit))
        return;
    for (size_t i = calls->entries.count; i--;) {
        struct record *entry = &calls->entries.items[i];
        if (entry->fields[ENTER_CALL] != exit->fields[EXIT_CALL])
            continue;
        calls->failed += exit->fields[EXIT_FAILED] != 0;
        close_call(calls, entry, exit->time, exit->fields[EXIT_FAILED] ? FAILED : COMPLETED);
        memmove(entry, entry + 1, (--calls->entries.count - i) * sizeof *entry);
        return;
    }
    calls->orphans += rank_events_wants(calls->events, exit->time, true);
}

bool rank_calls_take(struct rank_calls *calls, const struct record *record)
{
    if (record->kind == RECORD_GROUP)
        take_group(calls, record);
    else if (record->kind == RECORD_ENTER)
        take_entry(calls, record);
    else if (record->kind == RECORD_EXIT)
        take_exit(calls, record);
    else if (record->kind == RECORD_WAIT)
        rank_messages_wait(&calls->messages, record);
    else if (record->kind == RECORD_GPU_IDLE)
        calls->gpu_idle_at = record->time;
    else
        return false;
    return true;
}

void rank_calls_list_open(const struct rank_calls *calls, int64_vec *times)
{
    VEC_EACH (entry, calls->entries)
        VEC_PUSH(*times, entry->time);
    VEC_EACH (message, calls->messages.open)
        if (!message->has_ended)
            VEC_PUSH(*times, message->call.issued);
}

int64_t rank_calls_blocked_since(const struct rank_calls *calls)
{
    const struct record *last = calls->entries.count ? &VEC_LAST(calls->entries) : NULL;
    int64_t since = last && last->fields[ENTER_FLAGS] & CALL_BLOCKS_HOST ? last->time : UNKNOWN;
    VEC_EACH (message, calls->messages.open)
        if (!message->has_ended)
            since = max64(since, message->awaited);
    /* Otherwise its exit was lost, or it is another thread's. */
    return since >= calls->last_exit ? since : UNKNOWN;
}

void rank_calls_finish(struct rank_calls *calls, string_vec *warnings)
{
    const struct rank_summary *summary = calls->events->summary;
    const char *path = summary_path(summary);
    VEC_EACH (entry, calls->entries)
        close_call(calls, entry, summary->final.time, NO_EXIT);
    rank_messages_finish(&calls->messages, calls->events, warnings);
    if (calls->orphans)
        WARN(warnings, "%s: left out %zu collective%s whose entry or group was lost.", path,
             calls->orphans, plural(calls->orphans));
    if (calls->entries.count)
        WARN(warnings, "%s: %zu collective%s entered with no exit recorded.", path,
             calls->entries.count, plural(calls->entries.count));
    if (calls->failed)
        WARN(warnings, "%s: %zu collective%s failed.", path, calls->failed, plural(calls->failed));
    if (calls->has_several_members)
        WARN(warnings,
             "%s: the process is several members of one NCCL communicator; only the first is "
             "compared with other ranks.",
             path);
}

void rank_calls_free(struct rank_calls *calls)
{
    rank_messages_free(&calls->messages);
    names_free(&calls->ids);
    names_free(&calls->communicators);
    VEC_EACH (group, calls->groups)
        VEC_FREE(group->order);
    VEC_FREE(calls->groups);
    VEC_FREE(calls->entries);
}
