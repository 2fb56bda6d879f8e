#include "merger/chrome_writer.h"

#include <stdio.h>

#include "merger/flow_table.h"
#include "merger/lane_table.h"
#include "trace/job.h"
#include "trace/json.h"
#include "trace/json_index.h"

/* Each is deflated on its own. Smaller ones compress worse, and larger ones fall out of the cache.
 */
#define PIECE_SIZE (512 << 10)
#define RECENT_LANES 64
#define NUMBER_ROOM 64

/* A lane as the input calls it, and as the output does. */
struct recent_lane {
    uint64_t key;
    char text[NUMBER_ROOM];
    size_t length;
};

struct writer {
    struct rank_plan plan;
    struct outbox *outbox;
    byte_vec text, deflated;
    string_vec warnings;
    bool has_events, is_unwanted;
    struct lane_table lanes;
    struct recent_lane recent_lanes[RECENT_LANES];
    struct flow_table flows;

    /* Of the file being written. */
    int64_t time_base;
    size_t repairs, untimed;
};

static void send_piece(struct writer *writer, bool is_well, struct error *error)
{
    struct gzip_sum sum = {.length = writer->text.count};
    byte_vec parcel = {0};
    writer->deflated.count = 0;
    if (writer->plan.gzip)
        sum = gzip_add_piece(&writer->deflated, text_in(&writer->text));
    rank_piece_pack(&(struct pack){.out = &parcel}, &sum, &writer->warnings, is_well, error);
    bytes_add(&parcel, text_in(writer->plan.gzip ? &writer->deflated : &writer->text));
    writer->is_unwanted = !outbox_send(writer->outbox, &parcel);
    writer->text.count = 0;
    string_vec_free(&writer->warnings);
}

ALWAYS_INLINE void put(struct writer *writer, const char *text)
{
    bytes_add(&writer->text, text_of(text));
}

/* Where `length` more bytes can go, and NUMBER_ROOM beyond them. */
ALWAYS_INLINE char *room_for(struct writer *writer, size_t length)
{
    return VEC_RESERVE(writer->text, writer->text.count + length + NUMBER_ROOM) +
           writer->text.count;
}

/* As text with leading zeroes, less '0' in each byte. The number is split in halves, quarters and
 * eighths, each time in all parts at once. */
ALWAYS_INLINE uint64_t eight_digits(uint64_t number)
{
    uint64_t halves = number / 10000 | number % 10000 << 32;
    uint64_t hundreds = (halves * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t quarters = hundreds | (halves - 100 * hundreds) << 16;
    uint64_t tens = (quarters * 103 >> 10) & 0x000f000f000f000f;
    return tens | (quarters - 10 * tens) << 8;
}

ALWAYS_INLINE char *write_digits(char *out, uint64_t digits, size_t skipped)
{
    uint64_t word = htole64((digits | 0x3030303030303030) >> 8 * skipped);
    memcpy(out, &word, sizeof word);
    return out + 8 - skipped;
}

static char *write_number(char *out, uint64_t number)
{
    const uint64_t nine_digits = 100000000;
    if (number >= nine_digits)
        return write_digits(write_number(out, number / nine_digits),
                            eight_digits(number % nine_digits), 0);
    uint64_t digits = eight_digits(number);
    return write_digits(out, digits, __builtin_ctzll(digits | 1ULL << 56) / 8);
}

ALWAYS_INLINE void put_number(struct writer *writer, const char *prefix, int64_t value)
{
    put(writer, prefix);
    char *end = write_number(room_for(writer, 0), value);
    writer->text.count = end - writer->text.items;
}

ALWAYS_INLINE void put_time(struct writer *writer, const char *prefix, int64_t time)
{
    put_number(writer, prefix, time / MICROSECOND);
    unsigned rest = time % MICROSECOND;
    const char decimals[] = {'.', '0' + rest / 100, '0' + rest / 10 % 10, '0' + rest % 10};
    bytes_add(&writer->text, (struct text){decimals, sizeof decimals});
}

/* `index` is one that vouches for the text, or NULL. */
ALWAYS_INLINE void put_string(struct writer *writer, const char *prefix, struct text contents,
                              const struct json_index *index)
{
    if (!contents.bytes)
        return;
    put(writer, prefix);
    if (!index || contents.bytes[-1] != '"') {
        writer->repairs += json_write_string(&writer->text, contents);
        return;
    }
    char *out = room_for(writer, contents.length);
    memcpy(out, contents.bytes - 1, 32);
    if (contents.length + 2 > 32)
        memcpy(out, contents.bytes - 1, contents.length + 2);
    writer->text.count += contents.length + 2;
}

static void put_value(struct writer *writer, struct text value, const struct json_index *index)
{
    if (!index) {
        writer->repairs += json_write_value(&writer->text, value);
        return;
    }
    char *end = json_index_compact(index, value, room_for(writer, value.length));
    writer->text.count = end - writer->text.items;
}

ALWAYS_INLINE void begin_event(struct writer *writer, char phase)
{
    if (writer->has_events)
        put(writer, ",");
    writer->has_events = true;
    put(writer, "\n{\"ph\":");
    if (phase == '\\')
        json_write_string(&writer->text, (struct text){&phase, 1});
    else
        bytes_add(&writer->text, (struct text){(const char[]){'"', phase, '"'}, 3});
}

static void put_lane(struct writer *writer, struct lane_ids lane)
{
    put_number(writer, ",\"pid\":", lane.process);
    put_number(writer, ",\"tid\":", lane.thread);
}

static void put_lane_of(struct writer *writer, const struct trace_event *event)
{
    uint64_t key = event_lane_key(event);
    struct recent_lane *recent = &writer->recent_lanes[key % RECENT_LANES];
    size_t start = writer->text.count;
    if (recent->length && recent->key == key) {
        memcpy(room_for(writer, 0), recent->text, sizeof recent->text);
        writer->text.count += recent->length;
        return;
    }
    put_lane(writer, lane_table_use(&writer->lanes, event));
    *recent = (struct recent_lane){key, .length = writer->text.count - start};
    memcpy(recent->text, writer->text.items + start, recent->length);
}

static int64_t flow_id(struct writer *writer, struct text category, struct text id)
{
    return id_range_at(&writer->plan.flows, flow_table_number(&writer->flows, category, id));
}

static void put_extra(struct writer *writer, struct text key, struct text value,
                      const struct json_index *index)
{
    put_string(writer, ",", key, index);
    put(writer, ":");
    if (text_is(key, "bind_id")) {
        put_number(writer, "", flow_id(writer, key, json_unquote(value)));
    } else if (text_is(key, "id2") && json_member(value, "global").bytes) {
        put_number(writer, "{\"global\":", flow_id(writer, key, json_member(value, "global")));
        put(writer, "}");
    } else if (text_is(key, "s") && text_is(value, "\"g\"")) {
        put(writer, "\"p\""); /* what was global to one rank is not to the job */
    } else {
        put_value(writer, value, index);
    }
}

static int64_t common_time(const struct writer *writer, int64_t time)
{
    return clock_to_common(&writer->plan.clock, time + writer->time_base);
}

static void write_event(void *context, const struct trace_event *event)
{
    struct writer *writer = context;
    const struct json_index *index = event->index;
    if (writer->is_unwanted ||
        (event->phase == 'M' && lane_table_take_metadata(&writer->lanes, event)))
        return;
    int64_t origin = writer->plan.origin, start = origin, end = origin;
    if (event->phase != 'M' && event->start != UNKNOWN) {
        start = common_time(writer, event->start);
        end = event->duration > 0 ? common_time(writer, event->start + event->duration) : start;
        if (end < writer->plan.wanted.start || start > writer->plan.wanted.end)
            return;
    }
    writer->untimed += start < origin || (event->phase != 'M' && event->start == UNKNOWN);

    begin_event(writer, event->phase);
    put_string(writer, ",\"cat\":", event->category, index);
    put_string(writer, ",\"name\":", event->name, index);
    put_lane_of(writer, event);
    put_time(writer, ",\"ts\":", max64(start - origin, 0));
    if (event->duration != UNKNOWN || event->phase == 'X')
        put_time(writer, ",\"dur\":", max64(end - start, 0));
    if (event->phase == 'C') /* a counter's id is part of its name */
        put_string(writer, ",\"id\":", event->id, index);
    else if (event->id.bytes)
        put_number(writer, ",\"id\":", flow_id(writer, event->category, event->id));
    for (size_t i = 0; i < event->extra_count; i++)
        put_extra(writer, event->extras[i].key, event->extras[i].value, index);
    if (event->args.bytes) {
        put(writer, ",\"args\":");
        put_value(writer, event->args, index);
    }
    put(writer, "}");
    if (writer->text.count >= PIECE_SIZE)
        send_piece(writer, true, NULL);
}

static void begin_metadata(struct writer *writer, const char *name, struct lane_ids lane)
{
    begin_event(writer, 'M');
    put_string(writer, ",\"name\":", text_of(name), NULL);
    put_lane(writer, lane);
    put(writer, ",\"ts\":0,\"args\":{");
}

static void write_label(struct writer *writer, const char *name, struct lane_ids lane,
                        const char *key, const char *value)
{
    begin_metadata(writer, name, lane);
    put_string(writer, key, text_of(value), NULL);
    put(writer, "}}");
}

static void write_sort_index(struct writer *writer, const char *name, struct lane_ids lane,
                             int64_t index)
{
    begin_metadata(writer, name, lane);
    put_number(writer, "\"sort_index\":", index);
    put(writer, "}}");
}

static void write_process(struct writer *writer, const struct lane_entry *process)
{
    const struct rank_plan *plan = &writer->plan;
    struct lane_ids lane = {process->id, process->id};
    /* Zero-padded, since some viewers sort by name. */
    int width = snprintf(NULL, 0, "%d", plan->world_size - 1);
    char *title =
        xformat("rank %0*d%s%s%s%s%s%s%s", width, plan->rank, plan->host ? " (" : "",
                plan->host ? plan->host : "", plan->host ? ")" : "", process->name[0] ? " " : "",
                process->name, process->label ? " " : "", process->label ? process->label : "");
    write_label(writer, "process_name", lane, "\"name\":", title);
    write_sort_index(writer, "process_sort_index", lane, process->id);
    free(title);
}

static void write_lane_names(struct writer *writer)
{
    VEC_EACH (entry, writer->lanes.entries) {
        if (entry->id == 0)
            continue;
        if (entry->process == NO_PROCESS) {
            write_process(writer, entry);
            continue;
        }
        struct lane_ids lane = {writer->lanes.entries.items[entry->process].id, entry->id};
        write_label(writer, "thread_name", lane, "\"name\":", entry->name);
        write_sort_index(writer, "thread_sort_index", lane,
                         entry->sort_index >= 0 ? entry->sort_index : entry->id);
    }
}

static bool write_source(struct writer *writer, const struct trace_source *source,
                         struct error *error)
{
    writer->time_base = source->time_base;
    writer->repairs = writer->untimed = 0;
    bool read = job_stream(source, &(struct event_sink){write_event, writer}, error);
    flow_table_end_file(&writer->flows);
    if (writer->repairs)
        WARN(&writer->warnings, "%s: repaired %zu place%s where the text was not valid JSON.",
             source->path, writer->repairs, plural(writer->repairs));
    if (writer->untimed)
        WARN(&writer->warnings, "%s: put %zu event%s with no usable timestamp at time 0.",
             source->path, writer->untimed, plural(writer->untimed));
    return read;
}

static void write_rank(const void *context, struct pack *request, struct outbox *outbox)
{
    struct writer writer = {.outbox = outbox};
    struct error error;
    bool read = true;
    (void)context;
    rank_plan_pack(request, &writer.plan);
    writer.lanes.range = writer.plan.lanes;
    VEC_EACH (source, writer.plan.sources)
        read = read && write_source(&writer, source, &error);
    write_lane_names(&writer);
    send_piece(&writer, read, &error);
    lane_table_free(&writer.lanes);
    rank_plan_free(&writer.plan);
    VEC_FREE(writer.text);
    VEC_FREE(writer.deflated);
}

const struct errand_kind chrome_errand = {"chrome", write_rank, .streams = true};
