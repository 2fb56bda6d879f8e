#include "merger/timeline/perfetto_packets.h"

#include "merger/timeline/perfetto_fields.h"
#include "merger/timeline/perfetto_labels.h"
#include "merger/timeline/protobuf.h"
#include "merger/timeline/rank_feed.h"

static uint64_t sequence_id(const struct sequence *sequence)
{
    return 2 * (uint64_t)sequence->plan->rank + 1 + (sequence->plan->overlay != NO_OVERLAY);
}

struct packet packet_open(struct sequence *sequence, unsigned flags, unsigned field)
{
    byte_vec *out = &sequence->out.bytes;
    size_t outer = proto_open(out, TRACE_PACKET);
    proto_int(out, PACKET_SEQUENCE, sequence_id(sequence));
    if (flags)
        proto_int(out, PACKET_FLAGS, flags);
    return (struct packet){outer, proto_open(out, field)};
}

void packet_close(struct sequence *sequence, struct packet packet)
{
    proto_close(&sequence->out.bytes, packet.inner);
    proto_close(&sequence->out.bytes, packet.outer);
}

/* Nearly all packets are these, so their lengths are worked out first, and nothing is moved. */
void packet_add_event(const struct sequence *sequence, byte_vec *out, int64_t time, int type,
                      size_t track, struct text fields)
{
    uint64_t uuid = sequence->tracks.entries.items[track].id, id = sequence_id(sequence);
    bool needs_state = type != TYPE_COUNTER && fields.length;
    size_t inner =
        proto_int_size(EVENT_TYPE, type) + proto_int_size(EVENT_TRACK, uuid) + fields.length;
    size_t outer = proto_int_size(PACKET_TIME, time) + proto_int_size(PACKET_SEQUENCE, id) +
                   (needs_state ? proto_int_size(PACKET_FLAGS, FLAG_NEEDS_STATE) : 0) +
                   proto_int_size(PACKET_EVENT, inner) + inner;
    char *at = proto_room(out, outer);
    at = proto_put(at, TRACE_PACKET, WIRE_BYTES, outer);
    at = proto_put(at, PACKET_TIME, WIRE_VARINT, time);
    at = proto_put(at, PACKET_SEQUENCE, WIRE_VARINT, id);
    if (needs_state)
        at = proto_put(at, PACKET_FLAGS, WIRE_VARINT, FLAG_NEEDS_STATE);
    at = proto_put(at, PACKET_EVENT, WIRE_BYTES, inner);
    at = proto_put(at, EVENT_TYPE, WIRE_VARINT, type);
    at = proto_put(at, EVENT_TRACK, WIRE_VARINT, uuid);
    if (fields.length)
        memcpy(at, fields.bytes, fields.length);
    out->count = at + fields.length - out->items;
}

void packet_describe_track(struct sequence *sequence, size_t track)
{
    const struct track_entry *entries = sequence->tracks.entries.items, *entry = &entries[track];
    byte_vec *out = &sequence->out.bytes;
    struct packet packet = packet_open(sequence, 0, PACKET_TRACK);
    proto_int(out, DESCRIPTOR_UUID, entry->id);
    if (entry->process == NO_PROCESS) {
        char *title = rank_process_title(sequence->plan, entry);
        size_t process = proto_open(out, DESCRIPTOR_PROCESS);
        proto_int(out, PROCESS_PID, entry->id);
        label_write_text(out, PROCESS_NAME, text_of(title));
        proto_close(out, process);
        free(title);
    } else if (entry->kind <= TRACK_EXTRA) {
        size_t thread = proto_open(out, DESCRIPTOR_THREAD);
        proto_int(out, THREAD_PID, entries[entry->process].id);
        proto_int(out, THREAD_TID, entry->id);
        label_write_text(out, THREAD_NAME, text_of(entry->name));
        proto_close(out, thread);
    } else {
        proto_int(out, DESCRIPTOR_PARENT, entries[entry->process].id);
        label_write_text(out, DESCRIPTOR_NAME, text_of(entry->name));
        if (entry->kind == TRACK_COUNTER)
            proto_bytes(out, DESCRIPTOR_COUNTER, (struct text){0});
    }
    packet_close(sequence, packet);
}
