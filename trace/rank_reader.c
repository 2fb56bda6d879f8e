#include "trace/rank_reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/names.h"
#include "trace/rank_events.h"
#include "trace/rank_identity.h"
#include "trace/rank_scanner.h"

#define UNDEFINED_GROUP SIZE_MAX

struct group_alias {
    size_t index; /* in the digest */
    int64_t backend;
};

struct reading {
    struct digest *digest;
    string_vec *warnings;
    struct rank_events events;
    struct names group_ids;
    VEC(struct group_alias) groups; /* by index in group_ids */
    VEC(struct record) open_calls;  /* entered and not yet left, oldest first */
    int64_t last_time;
    int64_t lost[LOSS_REASON_COUNT];
    size_t unknown_records, orphans, failed_calls;
    bool keeps_calls;
};

static const char *backend_name(int64_t backend)
{
    return backend == BACKEND_MPI    ? "mpi"
           : backend == BACKEND_GLOO ? "gloo"
           : backend == BACKEND_NCCL ? "nccl"
                                     : "other";
}

static bool take_identity(struct reading *reading, const struct record *record)
{
    struct rank_identity identity;
    if (!rank_identity_parse(record, &identity))
        return false;
    struct digest *digest = reading->digest;
    digest->rank = identity.rank;
    digest->world_size = identity.world_size;
    digest->host = identity.host;
    digest->affinity = identity.affinity;
    identity.host = identity.affinity = NULL;
    rank_identity_free(&identity);
    rank_events_instant(&reading->events, "start", record->time,
                        (struct text){record->text, record->text_length});
    return true;
}

static struct group_alias *alias_of(struct reading *reading, int64_t id)
{
    size_t index = names_intern(&reading->group_ids, (struct text){(const char *)&id, sizeof id});
    if (index == reading->groups.count)
        VEC_PUSH(reading->groups, (struct group_alias){.index = UNDEFINED_GROUP});
    return &reading->groups.items[index];
}

static void take_group(struct reading *reading, const struct record *record)
{
    const int64_t *fields = record->fields;
    struct group group = {.on_device = fields[GROUP_BACKEND] == BACKEND_NCCL};
    group.named = rank_list_parse((struct text){record->text, record->text_length}, &group.members);
    if (!group.named)
        VEC_FREE(group.members);
    group.size = (int)min64(max64(fields[GROUP_SIZE], 0), MAX_RANKS);
    group.name = xformat("%s group %" PRId64, backend_name(fields[GROUP_BACKEND]),
                         fields[group.named ? GROUP_ORDINAL : GROUP_ID]);
    VEC_SORT(group.members, compare_int);
    *alias_of(reading, fields[GROUP_ID]) =
        (struct group_alias){VEC_PUSH(reading->digest->groups, group), fields[GROUP_BACKEND]};
}

static int64_t known_or_unknown(int64_t field)
{
    return field < 0 ? UNKNOWN : field;
}

static void close_call(struct reading *reading, const struct record *entry, int64_t end,
                       bool completed)
{
    const int64_t *fields = entry->fields;
    const struct group_alias *group = alias_of(reading, fields[ENTER_GROUP]);
    if (group->index == UNDEFINED_GROUP) {
        reading->orphans++;
        return;
    }
    bool known_op = fields[ENTER_OP] >= 0 && fields[ENTER_OP] < OP_COUNT;
    struct call call = {.start = entry->time,
                        .end = max64(end, entry->time),
                        .issued = entry->time,
                        .bytes = known_or_unknown(fields[ENTER_BYTES]),
                        .sequence = known_or_unknown(fields[ENTER_SEQUENCE]),
                        .group = group->index,
                        .op = known_op ? (enum collective_op)fields[ENTER_OP] : OP_UNKNOWN,
                        .flags = (unsigned)fields[ENTER_FLAGS]};
    rank_events_call(&reading->events, &call, backend_name(group->backend),
                     &reading->digest->groups.items[group->index], entry, completed);
    if (!completed)
        call.end = UNKNOWN;
    if (reading->keeps_calls)
        VEC_PUSH(reading->digest->calls, call);
}

static void take_exit(struct reading *reading, const struct record *exit)
{
    for (size_t i = reading->open_calls.count; i--;) {
        struct record *entry = &reading->open_calls.items[i];
        if (entry->fields[ENTER_CALL] != exit->fields[EXIT_CALL])
            continue;
        reading->failed_calls += exit->fields[EXIT_FAILED] != 0;
        close_call(reading, entry, exit->time, !exit->fields[EXIT_FAILED]);
        memmove(entry, entry + 1, (--reading->open_calls.count - i) * sizeof *entry);
        return;
    }
    reading->orphans++;
}

static void take_end(struct reading *reading, const struct record *record)
{
    struct digest *digest = reading->digest;
    int64_t how = record->fields[END_HOW], code = record->fields[END_CODE];
    free(digest->ending);
    digest->ending = how == END_EXITED      ? xformat("exit status %" PRId64, code)
                     : how == END_SIGNALLED ? xformat("killed by signal %" PRId64, code)
                     : how == END_LEFT      ? xstrdup("still running when its recording stopped")
                                            : xstrdup("killed, or ended by _exit");
    if (how == END_SIGNALLED || how == END_LEFT || (how == END_EXITED && code != 0))
        WARN(reading->warnings, "%s: rank %d did not end normally: %s.", digest_path(digest),
             digest->rank, digest->ending);
    char args[128];
    snprintf(args, sizeof args, "{\"how\":\"%s\"}", digest->ending);
    rank_events_instant(&reading->events, "end", record->time, text_of(args));
}

static void take_record(struct reading *reading, const struct record *record)
{
    const int64_t *fields = record->fields;
    switch (record->kind) {
    case RECORD_GROUP:
        take_group(reading, record);
        break;
    case RECORD_NOTE:
        WARN(reading->warnings, "%s: %.*s", digest_path(reading->digest), (int)record->text_length,
             record->text ? record->text : "");
        break;
    case RECORD_ENTER:
        VEC_PUSH(reading->open_calls, *record);
        break;
    case RECORD_EXIT:
        take_exit(reading, record);
        break;
    case RECORD_SPAN:
    case RECORD_STEP:
        reading->unknown_records += !rank_events_span(&reading->events, record);
        break;
    case RECORD_PROBE:
        if (fields[PROBE_ERROR] >= 0 && fields[PROBE_ERROR] < MAX_DURATION &&
            fields[PROBE_OFFSET] > -MAX_TIME && fields[PROBE_OFFSET] < MAX_TIME)
            VEC_PUSH(reading->digest->probes,
                     (struct probe){record->time, fields[PROBE_OFFSET], fields[PROBE_ERROR],
                                    fields[PROBE_HUB]});
        break;
    case RECORD_LOSS:
        if (fields[LOSS_REASON] >= 0 && fields[LOSS_REASON] < LOSS_REASON_COUNT)
            reading->lost[fields[LOSS_REASON]] += min64(max64(fields[LOSS_COUNT], 0), INT32_MAX);
        else
            reading->unknown_records++;
        break;
    case RECORD_END:
        take_end(reading, record);
        break;
    case RECORD_HEARTBEAT:
        break;
    default:
        reading->unknown_records++;
    }
}

static void warn_of_losses(const struct reading *reading, const struct rank_scanner *scanner)
{
    const char *path = digest_path(reading->digest);
    string_vec *warnings = reading->warnings;
    if (scanner->damaged_bytes)
        WARN(warnings, "%s: skipped %zu bytes that are cut off or corrupt.", path,
             scanner->damaged_bytes);
    if (scanner->input.fault[0])
        WARN(warnings, "%s: reading stopped early: %s.", path, scanner->input.fault);
    if (!reading->digest->ending)
        WARN(warnings,
             "%s: no end record: the rank still runs, was killed together with its "
             "launcher, or its file was cut.",
             path);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (reading->lost[reason])
            WARN(warnings, "%s: %" PRId64 " records were lost because %s.", path,
                 reading->lost[reason], loss_reason_text(reason));
    if (reading->orphans)
        WARN(warnings, "%s: left out %zu collective%s whose entry or group was lost.", path,
             reading->orphans, plural(reading->orphans));
    if (reading->open_calls.count)
        WARN(warnings, "%s: %zu collective%s entered with no exit recorded.", path,
             reading->open_calls.count, plural(reading->open_calls.count));
    if (reading->failed_calls)
        WARN(warnings, "%s: %zu collective%s failed.", path, reading->failed_calls,
             plural(reading->failed_calls));
    if (reading->unknown_records)
        WARN(warnings, "%s: skipped %zu record%s of a kind that only a newer ddptrace knows.", path,
             reading->unknown_records, plural(reading->unknown_records));
}

static bool read_file(struct reading *reading, struct error *error)
{
    const char *path = digest_path(reading->digest);
    struct rank_scanner scanner;
    struct record record;
    if (!rank_scanner_open(&scanner, path, error))
        return false;
    bool identified = rank_scanner_next(&scanner, &record) && take_identity(reading, &record);
    if (identified) {
        reading->last_time = record.time;
        for (reading->digest->event_count = 1; rank_scanner_next(&scanner, &record);
             reading->digest->event_count++) {
            reading->last_time = max64(reading->last_time, record.time);
            take_record(reading, &record);
        }
        VEC_EACH (entry, reading->open_calls)
            close_call(reading, entry, reading->last_time, false);
        warn_of_losses(reading, &scanner);
    }
    rank_scanner_close(&scanner);
    rank_events_free(&reading->events);
    names_free(&reading->group_ids);
    VEC_FREE(reading->groups);
    VEC_FREE(reading->open_calls);
    return identified || FAIL(error, "%s: the record that names the rank is cut or corrupt", path);
}

static void add_to_digest(void *digest, const struct trace_event *event)
{
    digest_add_event(digest, event);
}

bool rank_file_digest(struct digest *digest, string_vec *warnings, struct error *error)
{
    struct reading reading = {.digest = digest,
                              .warnings = warnings,
                              .events = {.sink = {add_to_digest, digest}},
                              .keeps_calls = true};
    if (!read_file(&reading, error))
        return false;
    /* The collector sees no operators, so a rank counts as computing unless it is seen stalled. */
    intervals_add(&digest->host_compute, digest->window.start, digest->window.end);
    digest_finish(digest, 0, warnings);
    return true;
}

bool rank_file_stream(const char *path, const struct event_sink *sink, struct error *error)
{
    struct digest scratch;
    string_vec already_given = {0};
    digest_init(&scratch);
    VEC_PUSH(scratch.sources, (struct trace_source){.path = xstrdup(path)});
    struct reading reading = {.digest = &scratch,
                              .warnings = &already_given,
                              .events = {.sink = *sink, .for_viewer = true}};
    bool read = read_file(&reading, error);
    digest_free(&scratch);
    string_vec_free(&already_given);
    return read;
}
