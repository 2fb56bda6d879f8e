#include "merger/timeline/perfetto_slices.h"

#include "merger/timeline/perfetto_fields.h"
#include "merger/timeline/protobuf.h"

/* The viewer sorts packets by time, and keeps the order of equal ones. So a slice's begin can wait
 * for its end, and take on the arrows that come until then. */
struct open_slice {
    int64_t start, end, number;
    byte_vec fields;
    byte_vec inner; /* the packets at its very start that must follow its own */
};

/* A thread's own track, or an extra one. */
struct lane {
    size_t track;
    VEC(struct open_slice) stack; /* those from `depth` on are kept for their memory */
    size_t depth;
};

struct writer {
    struct sequence *sequence;
    size_t thread;
    VEC(struct lane) lanes;
    struct open_slice *latest;
    int64_t opened;
    byte_vec for_next; /* fields that wait for a slice */
};

/* An arrow's end sorts just after its slice, and has an odd last part. */
static struct sort_key key_of(const struct slice_place *place, bool is_arrow_end)
{
    int64_t rank = place->order == NEXT_SLICE        ? INT64_MIN
                   : place->order == ENCLOSING_SLICE ? INT64_MAX
                                                     : -place->end;
    return (struct sort_key){(uint32_t)place->track,
                             {place->start, rank, 2 * place->order + is_arrow_end}};
}

void slices_add(struct sorter *slices, const struct slice_place *place, struct text fields)
{
    struct sort_key key = key_of(place, false);
    sorter_add(slices, &key, fields);
}

void slices_add_arrow_end(struct sorter *slices, const struct slice_place *place, int64_t id,
                          bool is_head)
{
    char field[PROTO_ROOM];
    char *end = proto_put_fixed(field, is_head ? EVENT_FLOW_END : EVENT_FLOW, id);
    struct sort_key key = key_of(place, true);
    sorter_add(slices, &key, (struct text){field, end - field});
}

static void close_until(struct writer *writer, struct lane *lane, int64_t time)
{
    struct sequence *sequence = writer->sequence;
    byte_vec *out = &sequence->out.bytes;
    while (lane->depth && lane->stack.items[lane->depth - 1].end <= time) {
        struct open_slice *slice = &lane->stack.items[--lane->depth];
        byte_vec *at_start =
            lane->depth && slice[-1].start == slice->start ? &slice[-1].inner : out;
        packet_add_event(sequence, at_start, slice->start, TYPE_BEGIN, lane->track,
                         text_in(&slice->fields));
        if (slice->inner.count)
            bytes_add(at_start, text_in(&slice->inner));
        packet_add_event(sequence, slice->end == slice->start ? at_start : out, slice->end,
                         TYPE_END, lane->track, (struct text){0});
        rank_output_settle(&sequence->out);
    }
}

static void add_lane(struct writer *writer)
{
    struct track_table *tracks = &writer->sequence->tracks;
    size_t track = track_table_extra(tracks, writer->thread, (uint32_t)writer->lanes.count);
    if (track != writer->thread) {
        track_table_name_extra(tracks, track);
        packet_describe_track(writer->sequence, track);
    }
    VEC_PUSH(writer->lanes, (struct lane){.track = track});
}

/* The first in which it nests. */
static struct lane *lane_for(struct writer *writer, int64_t start, int64_t end)
{
    for (size_t number = 0;; number++) {
        if (number == writer->lanes.count)
            add_lane(writer);
        struct lane *lane = &writer->lanes.items[number];
        close_until(writer, lane, start);
        if (lane->depth == 0 || lane->stack.items[lane->depth - 1].end >= end)
            return lane;
    }
}

static void open_slice(struct writer *writer, int64_t start, int64_t end, struct text fields)
{
    struct lane *lane = lane_for(writer, start, end);
    if (lane->depth == lane->stack.count)
        VEC_PUSH(lane->stack, (struct open_slice){0});
    struct open_slice *slice = writer->latest = &lane->stack.items[lane->depth++];
    slice->start = start;
    slice->end = end;
    slice->number = writer->opened++;
    slice->fields.count = slice->inner.count = 0;
    bytes_add(&slice->fields, fields);
    if (writer->for_next.count)
        bytes_add(&slice->fields, text_in(&writer->for_next));
    writer->for_next.count = 0;
}

/* The latest that is open then, or NULL. */
static struct open_slice *enclosing(struct writer *writer, int64_t time)
{
    struct open_slice *found = NULL;
    VEC_EACH (lane, writer->lanes) {
        close_until(writer, lane, time - 1);
        struct open_slice *top = lane->depth ? &lane->stack.items[lane->depth - 1] : NULL;
        found = top && (!found || top->number > found->number) ? top : found;
    }
    return found;
}

static void take_arrow_end(struct writer *writer, const struct sorted_record *record)
{
    const int64_t *parts = record->key.parts;
    struct open_slice *slice = parts[1] == INT64_MAX ? enclosing(writer, parts[0]) : writer->latest;
    if (parts[1] == INT64_MIN)
        bytes_add(&writer->for_next, record->bytes);
    else if (slice)
        bytes_add(&slice->fields, record->bytes);
}

static void end_thread(struct writer *writer)
{
    VEC_EACH (lane, writer->lanes) {
        close_until(writer, lane, INT64_MAX);
        VEC_EACH (slice, lane->stack) {
            free(slice->fields.items);
            free(slice->inner.items);
        }
        free(lane->stack.items);
    }
    VEC_FREE(writer->lanes);
    VEC_FREE(writer->for_next);
    writer->latest = NULL;
}

void slices_write(struct sorter *slices, struct sequence *sequence)
{
    struct writer writer = {.sequence = sequence};
    for (const struct sorted_record *record;
         !sequence->out.is_cancelled && (record = sorter_next(slices));) {
        if (record->key.group != writer.thread)
            end_thread(&writer);
        writer.thread = record->key.group;
        if (record->key.parts[2] % 2)
            take_arrow_end(&writer, record);
        else
            open_slice(&writer, record->key.parts[0], -record->key.parts[1], record->bytes);
    }
    end_thread(&writer);
}
