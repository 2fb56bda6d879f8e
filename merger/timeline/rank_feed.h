/* Gives a writer the events of one rank that were asked for, or its overlay's. */
#pragma once

#include "merger/timeline/rank_plan.h"
#include "merger/timeline/tracks.h"

/* An event with its times on the common clock. */
struct placed_event {
    const struct trace_event *event;
    int64_t start, end; /* from the timeline's origin */
    int64_t arrow;      /* the final id of a flow between ranks, or 0 */
    int64_t place;      /* among all events of its file, from 0 */
    bool is_of_overlay; /* then its text is strict, compact JSON */
};

struct feed_sink {
    void (*accept)(void *context, const struct placed_event *placed);
    /* Comes before each file's events. */
    bool (*begin_file)(void *context, const struct trace_source *source, struct error *error);
    void *context;
};

/* Metadata that names or orders a track goes to `tracks`, not to the sink. `overlays` are by
 * rank index, and only the first process has them. */
bool rank_feed(const struct rank_plan *plan, struct overlay *const *overlays,
               const struct feed_sink *sink, struct track_table *tracks, string_vec *warnings,
               struct error *error);

/* "rank 03 (host) ...", as the contents of a JSON string. The caller frees it. */
char *rank_process_title(const struct rank_plan *plan, const struct track_entry *process);
