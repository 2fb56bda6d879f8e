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

#define BLOCK_SIZE (64 << 10)

/* Nothing is sent before the last event, since the texts that they intern come first. */
struct writer {
    struct rank_plan plan;
    struct sequence sequence;
    struct labels labels;
    struct flow_table flow_numbers;
    struct sorter *slices, *flow_points;
    int64_t slice_count;
    VEC(struct slice_place) latest; /* by track: the last slice, if its `track` is not 0 */
    struct spool others;            /* whole packets, for the events that are not slices */
    byte_vec fields;                /* of the event at hand */
};

static size_t thread_of(struct writer *writer, const struct trace_event *event)
{
    size_t track = track_table_thread(&writer->sequence.tracks, event);
    while (writer->latest.count <= track)
        VEC_PUSH(writer->latest, (struct slice_place){0});
    return track;
}

static void add_other(struct writer *writer, int64_t time, int type, size_t track)
{
    packet_add_event(&writer->sequence, &writer->others.tail, time, type, track,
                     text_in(&writer->fields));
    spool_settle(&writer->others);
    writer->fields.count = 0;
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
    size_t track = track_table_named(&writer->sequence.tracks, event, kind, text_in(&name));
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
        proto_double(&writer->fields, EVENT_COUNTER_VALUE, number);
        add_other(writer, placed->start, TYPE_COUNTER, track);
    }
}

/* A profiler writes a flow's point right after the slice that it belongs to. */
static void take_flow(struct writer *writer, const struct placed_event *placed)
{
    const struct trace_event *event = placed->event;
    size_t track = thread_of(writer, event);
    struct slice_place place = writer->latest.items[track];
    if (place.track != track || place.start != placed->start) {
        bool binds_to_next = event->phase == 'f';
        for (size_t i = 0; i < event->extra_count; i++)
            binds_to_next &= !text_is(event->extras[i].key, "bp");
        place = (struct slice_place){track, placed->start,
                                     .order = binds_to_next ? NEXT_SLICE : ENCLOSING_SLICE};
    }
    if (placed->arrow)
        slices_add_arrow_end(writer->slices, &place, placed->arrow, event->phase == 'f');
    else
        flows_add_point(writer->flow_points,
                        flow_table_number(&writer->flow_numbers, event->category, event->id),
                        &(struct flow_point){place, event->phase});
}

static void take_slice(struct writer *writer, const struct placed_event *placed)
{
    size_t track = thread_of(writer, placed->event);
    struct slice_place *place = &writer->latest.items[track];
    *place = (struct slice_place){track, placed->start, placed->end, writer->slice_count++};
    labels_describe(&writer->labels, &writer->fields, placed->event);
    slices_add(writer->slices, place, text_in(&writer->fields));
    writer->fields.count = 0;
}

static void take_other(struct writer *writer, const struct placed_event *placed)
{
    const struct trace_event *event = placed->event;
    char phase = event->phase;
    size_t track = strchr("benSF", phase)
                       ? track_of(writer, event, TRACK_ASYNC, event->category, event->id)
                       : thread_of(writer, event);
    int type = strchr("BbS", phase) ? TYPE_BEGIN : strchr("EeF", phase) ? TYPE_END : TYPE_INSTANT;
    labels_describe(&writer->labels, &writer->fields, event);
    add_other(writer, placed->start, type, track);
}

static void take_event(void *context, const struct placed_event *placed)
{
    struct writer *writer = context;
    char phase = placed->event->phase;
    if (phase == 'X')
        take_slice(writer, placed);
    else if (phase == 'C')
        take_counter(writer, placed);
    else if (phase_is_of_flow(phase))
        take_flow(writer, placed);
    else
        take_other(writer, placed);
}

static bool begin_file(void *context, const struct trace_source *source, struct error *error)
{
    (void)source, (void)error;
    flow_table_clear(&((struct writer *)context)->flow_numbers);
    return true;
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
    struct sequence *sequence = &writer->sequence;
    struct packet packet = packet_open(sequence, FLAG_STATE_CLEARED, PACKET_INTERNED);
    labels_define(&writer->labels, &sequence->out.bytes);
    labels_free(&writer->labels);
    packet_close(sequence, packet);
    if (sequence->out.bytes.count >= WORTH_COMPRESSING)
        compress_packets(&sequence->out.bytes);
    for (size_t track = 0; track < sequence->tracks.entries.count; track++)
        if (sequence->tracks.entries.items[track].id)
            packet_describe_track(sequence, track);
}

static void write_others(struct spool *others, struct rank_output *out)
{
    for (byte_vec block = {0}; spool_take(others, &block);) {
        bytes_add(&out->bytes, text_in(&block));
        rank_output_settle(out);
    }
}

static void write_rank(const void *overlays, struct pack *request, struct result_queue *results)
{
    struct writer writer = {.sequence = {&writer.plan, .out.results = results},
                            .slices = rank_sorter_new(results),
                            .flow_points = rank_sorter_new(results),
                            .others = {result_queue_spill(results), .block_size = BLOCK_SIZE}};
    struct sequence *sequence = &writer.sequence;
    struct error error;
    rank_plan_pack(request, &writer.plan);
    sequence->tracks.range = writer.plan.tracks;
    writer.flow_numbers.spread = id_range_spread(&writer.plan.flows);
    bool read =
        rank_feed(&writer.plan, overlays, &(struct feed_sink){take_event, begin_file, &writer},
                  &sequence->tracks, &sequence->out.warnings, &error);
    flow_table_clear(&writer.flow_numbers);
    write_definitions(&writer);
    flows_make_arrows(writer.flow_points, writer.slices, &writer.plan.flows);
    sorter_free(writer.flow_points);
    slices_write(writer.slices, sequence);
    sorter_free(writer.slices);
    write_others(&writer.others, &sequence->out);
    rank_output_send(&sequence->out, read ? NULL : &error);

    spool_free(&writer.others);
    VEC_FREE(writer.latest);
    VEC_FREE(writer.fields);
    track_table_free(&sequence->tracks);
    rank_output_free(&sequence->out);
    rank_plan_free(&writer.plan);
}

const struct task_kind perfetto_task = {"perfetto", write_rank, .streams = true};
