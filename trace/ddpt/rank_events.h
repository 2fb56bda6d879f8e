/* Turns what a rank file records into trace events, on tracks where slices nest. */
#pragma once

#include "trace/ddpt/held_events.h"

/* Text of bounded length, built on the stack. Set `length` to 0 first. */
struct line {
    char bytes[512];
    size_t length;
};

/* Returns the whole line so far. */
struct text line_add(struct line *line, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Slices that overlap each other in part, which viewers cannot draw on one track. */
enum track_family {
    TRACKS_OF_CALLS,
    TRACKS_OF_RANGES,
    TRACKS_OF_BUSY,
    TRACK_FAMILY_COUNT
};

struct rank_events { /* set the first five; the rest starts as zeroes */
    struct rank_summary *summary;
    struct event_sink sink; /* of a timeline */
    bool for_timeline;      /* so events need names and arguments, and the summary needs no calls */
    int64_t since;          /* what ends before this is left out */
    enum detail detail;
    int64_t detail_since;
    int64_t cut;                          /* what came before has left in pieces; or 0 */
    struct held_events held;              /* for the summary */
    uint32_t span_memos[SPAN_KIND_COUNT]; /* as in struct trace_event */
    int64_vec tracks[TRACK_FAMILY_COUNT]; /* when each becomes free */
    struct line track_name;
    struct names span_ids;
    string_vec span_names;   /* by place in `span_ids`; as the contents of JSON strings */
    string_vec member_lists; /* by group; NULL until a call needs it */
};

/* The file has -1 for what is unknown. */
static inline int64_t known_or_unknown(int64_t field)
{
    return field < 0 ? UNKNOWN : field;
}

struct trace_event rank_events_slice(const char *category, int64_t start, int64_t duration);

/* For trace_event.log_size. */
float rank_events_log_size(const int64_t *factors, size_t count);

/* Whether to keep something that ends at `end`. Set `is_progress` if it shows that the rank was not
 * stuck. */
bool rank_events_wants(struct rank_events *events, int64_t end, bool is_progress);

void rank_events_emit(struct rank_events *events, const struct trace_event *event);
void rank_events_keep_call(struct rank_events *events, const struct call *call);

/* The name of a track that is free for the slice, valid until the next call. */
struct text rank_events_pick_track(struct rank_events *events, enum track_family family,
                                   const struct trace_event *slice);

/* Whether the record's text is the range of all ranks, whose list would take their square. */
bool rank_events_lists_world(const struct rank_events *events, const struct record *record);

void rank_events_instant(struct rank_events *events, const char *name, int64_t time,
                         struct text args);

void rank_events_name_span(struct rank_events *events, const struct record *record);

/* As the contents of a JSON string; NULL if that id was not defined. */
const char *rank_events_span_name(const struct rank_events *events, int64_t id);

/* Draws the checkpoint or the like that the rank is still in, by its final state. */
void rank_events_open_pause(struct rank_events *events);

/* Takes a RECORD_SPAN or RECORD_STEP. False if this version cannot interpret it. */
bool rank_events_span(struct rank_events *events, const struct record *record);

void rank_events_call(struct rank_events *events, const struct call *call, const char *backend,
                      const struct record *entry, bool completed);

void rank_events_free(struct rank_events *events);
