#include "trace/inspector/inspector_line.h"

#include "trace/json/json.h"

#define MAX_COUNT (INT64_C(1) << 48) /* of bytes or calls */
#define MAX_CALL_TIME (INT64_C(7) * 24 * 3600 * SECOND)
#define EARLIEST_DATE (INT64_C(1000000000) * SECOND)

/* Sets each of `values` to the member with that key, in one pass. */
static void take_members(struct json_cursor *cursor, size_t skipped, const char *const *keys,
                         struct text *values, size_t count)
{
    memset(values, 0, count * sizeof *values);
    json_enter(cursor, '{');
    for (struct text key; json_next_key(cursor, &key);) {
        struct text value = json_value(cursor);
        for (size_t i = 0; i < count; i++)
            if (text_is(key, keys[i]) ||
                (skipped && key.length > skipped && text_is(text_after(key, skipped), keys[i])))
                values[i] = value;
    }
}

static int64_t count_in(struct text value, int64_t limit)
{
    int64_t count = json_int(value);
    return count >= 0 && count < limit ? count : UNKNOWN;
}

/* A channel that the collective did not use has the time 0. */
static int64_t date_in(struct text value)
{
    int64_t date = count_in(value, MAX_TIME / MICROSECOND);
    return date >= EARLIEST_DATE / MICROSECOND ? date * MICROSECOND : UNKNOWN;
}

static bool take_comm(struct json_cursor *cursor, struct inspector_header *header)
{
    static const char *const keys[] = {"id", "rank", "n_ranks", "comm_name"};
    struct inspector_comm *comm = &header->comm;
    struct text values[COUNT_OF(keys)];
    take_members(cursor, 0, keys, values, COUNT_OF(keys));
    header->has_comm_name = values[3].bytes;
    struct text id = json_unquote(values[0]);
    int64_t size = count_in(values[2], MAX_RANKS), index = count_in(values[1], size);
    if (index == UNKNOWN || !id.length || id.length >= sizeof comm->id)
        return false;
    *comm = (struct inspector_comm){.index = (int)index, .size = (int)size};
    memcpy(comm->id, id.bytes, id.length);
    return strspn(comm->id, "0123456789abcdefABCDEFxX") == id.length;
}

static bool take_metadata(struct json_cursor *cursor, struct inspector_header *header)
{
    static const char *const keys[] = {"hostname", "pid", "dump_timestamp_us"};
    struct text values[COUNT_OF(keys)];
    take_members(cursor, 0, keys, values, COUNT_OF(keys));
    struct text host = json_unquote(values[0]);
    header->pid = count_in(values[1], INT32_MAX);
    header->dumped = date_in(values[2]);
    if (!host.bytes || host.length >= sizeof header->host)
        return false;
    memcpy(header->host, host.bytes, host.length);
    header->host[host.length] = 0;
    return header->pid != UNKNOWN && header->dumped != UNKNOWN;
}

/* NCCL's proxy thread stamps a channel's end when it notices it. */
static void take_event_trace(struct text trace, bool is_p2p, struct inspector_record *record)
{
    struct json_cursor channels = json_cursor_of(json_member(trace, "kernel_events"));
    json_enter(&channels, '[');
    while (json_next_element(&channels))
        record->end =
            max64(record->end, date_in(json_member(json_value(&channels), "kernel_stop_ts")));
    if (record->end != UNKNOWN)
        record->issued = date_in(json_member(trace, is_p2p ? "p2p_start_ts" : "coll_start_ts"));
}

static bool take_record(struct json_cursor *cursor, bool is_p2p, struct inspector_line *line)
{
    enum {
        NAME,
        NUMBER,
        BYTES,
        TIME,
        SOURCE,
        PEER,
        TRACE,
        COUNT
    };
    const char *const keys[COUNT] = {
        is_p2p ? "p2p" : "coll", "_sn",   "_msg_size_bytes", "_exec_time_us",
        "_timing_source",        "_peer", "event_trace_ts"};
    struct text values[COUNT];
    take_members(cursor, strlen(keys[NAME]), keys, values, COUNT);
    struct text name = json_unquote(values[NAME]);
    int64_t time = count_in(values[TIME], MAX_CALL_TIME / MICROSECOND);
    struct inspector_record *record = &line->record;
    /* The plugin takes a type that it does not know to have a size of -1. */
    *record = (struct inspector_record){.number = count_in(values[NUMBER], MAX_COUNT),
                                        .bytes = count_in(values[BYTES], MAX_COUNT),
                                        .issued = UNKNOWN,
                                        .end = UNKNOWN,
                                        .peer = (int)max64(count_in(values[PEER], MAX_RANKS), -1)};
    if (!name.length || time == UNKNOWN || record->number == UNKNOWN)
        return false;
    record->duration = time * MICROSECOND;
    /* AllGatherV is how NCCL runs a group of broadcasts, so it need not wait for every member. */
    record->op = is_p2p                        ? OP_SEND_RECV
                 : text_is(name, "All2All")    ? OP_ALLTOALL
                 : text_is(name, "AllGatherV") ? OP_UNKNOWN
                                               : op_from_name(name);
    record->flags = text_is(name, "Send")         ? CALL_SENDS
                    : text_is(name, "Recv")       ? CALL_RECEIVES
                    : op_synchronises(record->op) ? CALL_SYNCHRONISES
                                                  : 0;
    line->is_timed_by_host = !text_is(json_unquote(values[SOURCE]), "kernel_gpu");
    if (values[TRACE].bytes)
        take_event_trace(values[TRACE], is_p2p, record);
    return is_p2p == (record->op == OP_SEND_RECV);
}

static bool take_stats(struct json_cursor *cursor, struct inspector_line *line)
{
    static const char *const keys[] = {"coll_records", "p2p_records"};
    struct text values[COUNT_OF(keys)];
    take_members(cursor, 0, keys, values, COUNT_OF(keys));
    line->announced = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        line->announced += max64(count_in(values[i], MAX_COUNT), 0);
    return true;
}

bool inspector_line_read(struct text text, struct inspector_line *line)
{
    struct json_cursor cursor = json_cursor_of(text);
    bool is_sound = json_enter(&cursor, '{'), has_comm = false, has_metadata = false;
    line->has_record = false;
    line->announced = UNKNOWN;
    for (struct text key; is_sound && json_next_key(&cursor, &key);) {
        if (text_is(key, "header"))
            is_sound = has_comm = take_comm(&cursor, &line->header);
        else if (text_is(key, "metadata"))
            is_sound = has_metadata = take_metadata(&cursor, &line->header);
        else if (text_is(key, "coll_perf") || text_is(key, "p2p_perf"))
            is_sound = line->has_record = take_record(&cursor, text_is(key, "p2p_perf"), line);
        else if (text_is(key, "dump_stats"))
            is_sound = take_stats(&cursor, line);
        else
            json_value(&cursor);
    }
    line->has_header = has_comm;
    return is_sound && cursor.status == JSON_OK && has_comm == has_metadata && !json_peek(&cursor);
}
