/* The packets of one sequence of a Perfetto trace. */
#pragma once

#include "merger/timeline/rank_plan.h"
#include "merger/timeline/tracks.h"

struct sequence {
    const struct rank_plan *plan;
    struct track_table tracks;
    struct rank_output out;
};

/* Opens a packet that has no time, and one message in it. */
struct packet {
    size_t outer, inner;
};
struct packet packet_open(struct sequence *sequence, unsigned flags, unsigned field);
void packet_close(struct sequence *sequence, struct packet packet);

/* Appends a TrackEvent on an entry of the track table. `fields` are the rest of it. */
void packet_add_event(const struct sequence *sequence, byte_vec *out, int64_t time, int type,
                      size_t track, struct text fields);

void packet_describe_track(struct sequence *sequence, size_t track);
