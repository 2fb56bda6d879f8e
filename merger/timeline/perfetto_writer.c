#include "merger/timeline/perfetto_writer.h"

#include <math.h>
#include <zlib.h>

#include "merger/timeline/flow_table.h"
#include "merger/timeline/perfetto_fields.h"
#include "merger/timeline/perfetto_flows.h"
#include "merger/timeline/perfetto_labels.h"
#include "merger/timeline/protobuf.h"
#include "merger/timeline/rank_feed.h"
#include "trace/arguments.h"

#define WORTH_COMPRESSING (64 << 10)

struct writer {
    struct rank_plan plan;
    struct rank_output out;
    struct track_table tracks;
    struct labels labels;
    struct flow_table flow_numbers;
    struct flows flows;
    VEC(slice_vec) slices; /* by track */
    byte_vec descriptions; /* of the slices, one after the other ... */
    index_vec starts;      /* ... and where each starts, by its order */
    byte_vec others;       /* whole packets, for the events that are not slices */
};

struct packet {
    size_t outer, inner;
};

static struct packet open_packet(const struct writer *writer, byte_vec *out, int64_t time,
                                 unsigned flags, unsigned field)
{
    size_t outer = proto_open(out, TRACE_PACKET);
    if (time != UNKNOWN)
        proto_int(out, PACKET_TIME, time);
    proto_int(out, PACKET_SEQUENCE, writer->plan.rank + 1);
    if (flags)
        proto_int(out, PACKET_FLAGS, flags);
    return (struct packet){outer, proto_open(out, field)};
}

static struct packet open_event(const struct writer *writer, byte_vec *out, int64_t time, int type,
                                size_t track)
{
    struct packet packet = open_packet(
        writer, out, time, type == TYPE_BEGIN || type == TYPE_INSTANT ? FLAG_NEEDS_STATE : 0,
        PACKET_EVENT);
    proto_int(out, EVENT_TYPE, type);
    proto_int(out, EVENT_TRACK, writer->tracks.entries.items[track].id);
    return packet;
}

static void close_packet(byte_vec *out, struct packet packet)
{
    proto_close(out, packet.inner);
    proto_close(out, packet.outer);
}

static size_t thread_of(struct writer *writer, const struct trace_event *event)
{
    size_t track = track_table_thread(&writer->tracks, event);
    while (writer->slices.count <= track)
        VEC_PUSH(writer->slices, (slice_vec){0});
    return track;
}

/* A track of the event's process, named by two texts. */
static size_t track_of(struct writer *writer, const struct trace_event *event, enum track_kind kind,
                       struct text first, struct text second)
{
    byte_vec name = {0};
    bytes_add(&name, first);
    if (kind == TRACK_COUNTER && event->id.length) {
        bytes_add(&name, text_of(" "));
        bytes_add(&name, event->id);
    }
    bytes_add(&name, text_of(" "));
    bytes_add(&name, second);
    size_t track = track_table_named(&writer->tracks, event, kind, text_in(&name));
    VEC_FREE(name);
    return track;
}

static void take_counter(struct writer *writer, const struct placed_event *placed)
{
    struct text key, value;
    for (struct member_walk walk = walk_arguments(placed->event);
         member_walk_next(&walk, &key, &value);) {
        double number = label_number(json_unquote(value));
        if (isnan(number))
            continue;
        size_t track = track_of(writer, placed->event, TRACK_COUNTER, placed->event->name, key);
        struct packet packet =
            open_event(writer, &writer->others, placed->start, TYPE_COUNTER, track);
        proto_double(&writer->others, EVENT_COUNTER_VALUE, number);
        close_packet(&writer->others, packet);
    }
}

/* A profiler writes a flow's point right after the slice that it belongs to. */
static void take_flow(struct writer *writer, const struct placed_event *placed)
{
    const struct trace_event *event = placed->event;
    size_t track = thread_of(writer, event);
    const slice_vec *slices = &writer->slices.items[track];
    uint32_t slice = slices->count && VEC_LAST(*slices).start == placed->start
                         ? VEC_LAST(*slices).order
                         : NO_SLICE;
    bool binds_to_next = event->phase == 'f';
    for (size_t i = 0; i < event->extra_count; i++)
        binds_to_next &= !text_is(event->extras[i].key, "bp");
    if (placed->arrow)
        VEC_PUSH(writer->flows.ends, (struct flow_end){placed->arrow, slice, event->phase == 'f'});
    else
        VEC_PUSH(writer->flows.points,
                 (struct flow_point){
                     flow_table_number(&writer->flow_numbers, event->category, event->id),
                     placed->start, placed->start, (uint32_t)track, slice, event->phase,
                     binds_to_next});
}

static void take_other(struct writer *writer, const struct placed_event *placed)
{
    const struct trace_event *event = placed->event;
    char phase = event->phase;
    size_t track = strchr("benSF", phase)
                       ? track_of(writer, event, TRACK_ASYNC, event->category, event->id)
                       : thread_of(writer, event);
    int type = strchr("BbS", phase) ? TYPE_BEGIN : strchr("EeF", phase) ? TYPE_END : TYPE_INSTANT;
    struct packet packet = open_event(writer, &writer->others, placed->start, type, track);
    labels_describe(&writer->labels, &writer->others, event);
    close_packet(&writer->others, packet);
}

static void take_event(void *context, const struct placed_event *placed)
{
    struct writer *writer = context;
    const struct trace_event *event = placed->event;
    if (event->phase == 'X') {
        size_t track = thread_of(writer, event);
        uint32_t order = (uint32_t)VEC_PUSH(writer->starts, writer->descriptions.count);
        VEC_PUSH(writer->slices.items[track], (struct slice){placed->start, placed->end, order, 0});
        labels_describe(&writer->labels, &writer->descriptions, event);
    } else if (event->phase == 'C') {
        take_counter(writer, placed);
    } else if (phase_is_of_flow(event->phase)) {
        take_flow(writer, placed);
    } else {
        take_other(writer, placed);
    }
}

static void end_file(void *context)
{
    flow_table_end_file(&((struct writer *)context)->flow_numbers);
}

static void describe_track(struct writer *writer, const struct track_entry *entry)
{
    byte_vec *out = &writer->out.bytes;
    struct packet packet = open_packet(writer, out, UNKNOWN, 0, PACKET_TRACK);
    proto_int(out, DESCRIPTOR_UUID, entry->id);
    if (entry->process == NO_PROCESS) {
        char *title = rank_process_title(&writer->plan, entry);
        size_t process = proto_open(out, DESCRIPTOR_PROCESS);
        proto_int(out, PROCESS_PID, entry->id);
        label_write_text(out, PROCESS_NAME, text_of(title));
        proto_close(out, process);
        free(title);
    } else if (entry->kind <= TRACK_EXTRA) {
        size_t thread = proto_open(out, DESCRIPTOR_THREAD);
        proto_int(out, THREAD_PID, writer->tracks.entries.items[entry->process].id);
        proto_int(out, THREAD_TID, entry->id);
        label_write_text(out, THREAD_NAME, text_of(entry->name));
        proto_close(out, thread);
    } else {
        proto_int(out, DESCRIPTOR_PARENT, writer->tracks.entries.items[entry->process].id);
        label_write_text(out, DESCRIPTOR_NAME, text_of(entry->name));
        if (entry->kind == TRACK_COUNTER)
            proto_bytes(out, DESCRIPTOR_COUNTER, (struct text){0});
    }
    close_packet(out, packet);
}

/* Kernel names and shapes can be a quarter of a short trace. */
static void compress_packets(byte_vec *packets)
{
    uLongf length = compressBound(packets->count);
    char *compressed = xmalloc(length);
    if (compress((Bytef *)compressed, &length, (const Bytef *)packets->items, packets->count) ==
        Z_OK) {
        packets->count = 0;
        size_t packet = proto_open(packets, TRACE_PACKET);
        proto_bytes(packets, PACKET_COMPRESSED, (struct text){compressed, length});
        proto_close(packets, packet);
    }
    free(compressed);
}

static void write_definitions(struct writer *writer)
{
    struct packet packet =
        open_packet(writer, &writer->out.bytes, UNKNOWN, FLAG_STATE_CLEARED, PACKET_INTERNED);
    labels_define(&writer->labels, &writer->out.bytes);
    close_packet(&writer->out.bytes, packet);
    if (writer->out.bytes.count >= WORTH_COMPRESSING)
        compress_packets(&writer->out.bytes);
    track_table_name_extras(&writer->tracks);
    VEC_EACH (entry, writer->tracks.entries)
        if (entry->id)
            describe_track(writer, entry);
}

static void end_slices(struct writer *writer, size_t track, int64_vec *open_until, int64_t time)
{
    byte_vec *out = &writer->out.bytes;
    while (open_until->count && VEC_LAST(*open_until) <= time)
        close_packet(
            out, open_event(writer, out, open_until->items[--open_until->count], TYPE_END, track));
}

static int by_extra_track(const void *a, const void *b)
{
    return COMPARE(((const struct slice *)a)->extra_track, ((const struct slice *)b)->extra_track);
}

/* By now each slice's `extra_track` is an index into the track table. */
static void write_slices(struct writer *writer, slice_vec *slices)
{
    byte_vec *out = &writer->out.bytes;
    int64_vec open_until = {0};
    VEC_SORT(*slices, by_extra_track);
    VEC_EACH (slice, *slices) {
        const size_t *start = &writer->starts.items[slice->order];
        end_slices(writer, slice->extra_track, &open_until, slice->start);
        struct packet packet =
            open_event(writer, out, slice->start, TYPE_BEGIN, slice->extra_track);
        bytes_add(out, (struct text){writer->descriptions.items + start[0], start[1] - start[0]});
        flows_write(&writer->flows, out, slice->order);
        close_packet(out, packet);
        VEC_PUSH(open_until, slice->end);
        if (slice == &VEC_LAST(*slices) || slice[1].extra_track != slice->extra_track)
            end_slices(writer, slice->extra_track, &open_until, INT64_MAX);
        if (out->count >= PIECE_SIZE)
            rank_output_send(&writer->out, 0, NULL);
    }
    VEC_FREE(open_until);
    VEC_FREE(*slices);
}

static void write_rank(const void *context, struct pack *request, struct result_queue *results)
{
    struct writer writer = {.out.results = results};
    struct error error;
    (void)context;
    rank_plan_pack(request, &writer.plan);
    writer.tracks.range = writer.plan.tracks;
    bool read = rank_feed(&writer.plan, &(struct feed_sink){take_event, end_file, &writer},
                          &writer.tracks, &writer.out.warnings, &error);
    flow_table_end_file(&writer.flow_numbers);
    VEC_PUSH(writer.starts, writer.descriptions.count);
    VEC_EACH (slices, writer.slices) {
        nesting_arrange(slices);
        VEC_EACH (slice, *slices)
            slice->extra_track = (uint32_t)track_table_extra(
                &writer.tracks, slices - writer.slices.items, slice->extra_track);
    }
    flows_resolve(&writer.flows, writer.slices.items, &writer.plan.flows);
    write_definitions(&writer);
    VEC_EACH (slices, writer.slices)
        write_slices(&writer, slices);
    bytes_add(&writer.out.bytes, text_in(&writer.others));
    rank_output_send(&writer.out, 0, read ? NULL : &error);

    void *const arrays[] = {writer.slices.items, writer.descriptions.items, writer.starts.items,
                            writer.others.items, writer.flows.ends.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    labels_free(&writer.labels);
    track_table_free(&writer.tracks);
    rank_plan_free(&writer.plan);
    rank_output_free(&writer.out);
}

const struct task_kind perfetto_task = {"perfetto", write_rank, .streams = true};
