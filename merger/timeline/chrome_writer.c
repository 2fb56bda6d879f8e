#include "merger/timeline/chrome_writer.h"

#include "merger/timeline/digits.h"
#include "merger/timeline/flow_table.h"
#include "merger/timeline/rank_feed.h"
#include "trace/json/json.h"
#include "trace/json/json_index.h"
#include "trace/load/job.h"

#define RECENT_TRACKS 64
#define TRACK_ROOM 64
/* Holds all of an event but the input's texts, and what is written beyond the end of any of those.
 */
#define EVENT_ROOM 384

/* Caches the output's "pid" and "tid" text for a track of the input. */
struct recent_track {
    uint64_t key;
    char text[TRACK_ROOM];
    size_t length;
};

struct writer {
    struct rank_plan plan;
    struct rank_output out;
    struct track_table tracks;
    struct recent_track recent_tracks[RECENT_TRACKS];
    struct flow_table flows;
    size_t event_length; /* of the texts of the one being written */
    struct sorter *held; /* events that are kept back until the others are written, longest first */
    /* Of the file being written: the next overlap, and the rest of them. */
    struct overlap overlap;
    struct overlaps known; /* borrowed */
    size_t taken;
    struct overlap_finder finder;
};

/* How an event's text gets into the output. */
enum copying {
    BY_INDEX,  /* it is valid, and the bytes around it are readable */
    AS_IT_IS,  /* it is valid and compact */
    BY_REPAIR, /* which may make it longer */
};

/* The put functions write at a place in the output, and return the end. There must be room for the
 * text that they are given, and EVENT_ROOM more. */

ALWAYS_INLINE char *room_for(struct writer *writer, size_t length)
{
    byte_vec *bytes = &writer->out.bytes;
    return VEC_RESERVE(*bytes, bytes->count + length + EVENT_ROOM) + bytes->count;
}

ALWAYS_INLINE void end_at(struct writer *writer, const char *end)
{
    writer->out.bytes.count = end - writer->out.bytes.items;
}

ALWAYS_INLINE char *put(char *at, const char *text)
{
    return mempcpy(at, text, strlen(text));
}

/* Leaves room for the rest of the event. */
static char *put_repaired(struct writer *writer, const char *at, struct text text,
                          size_t (*write)(byte_vec *, struct text))
{
    end_at(writer, at);
    write(&writer->out.bytes, text);
    return room_for(writer, writer->event_length);
}

ALWAYS_INLINE char *put_string(struct writer *writer, char *at, const char *prefix,
                               struct text contents, enum copying copying)
{
    if (!contents.bytes)
        return at;
    at = put(at, prefix);
    if (copying == AS_IT_IS)
        return put(mempcpy(put(at, "\""), contents.bytes, contents.length), "\"");
    if (copying == BY_REPAIR || contents.bytes[-1] != '"')
        return put_repaired(writer, at, contents, json_write_string);
    memcpy(at, contents.bytes - 1, 32);
    if (contents.length + 2 > 32)
        memcpy(at, contents.bytes - 1, contents.length + 2);
    return at + contents.length + 2;
}

ALWAYS_INLINE char *put_value(struct writer *writer, char *at, const struct trace_event *event,
                              struct text value, enum copying copying)
{
    return copying == BY_INDEX   ? json_index_compact(event->index, value, at)
           : copying == AS_IT_IS ? mempcpy(at, value.bytes, value.length)
                                 : put_repaired(writer, at, value, json_write_value);
}

ALWAYS_INLINE char *put_phase(char *at, char phase)
{
    at = put(at, ",\n{\"ph\":\"\\") - (phase != '\\');
    *at++ = phase;
    return put(at, "\"");
}

static char *put_track(char *at, struct track_ids track)
{
    at = write_number(put(at, ",\"pid\":"), track.process);
    return write_number(put(at, ",\"tid\":"), track.thread);
}

static void cache_track(struct writer *writer, struct recent_track *recent,
                        const struct trace_event *event, uint32_t extra)
{
    size_t track =
        track_table_extra(&writer->tracks, track_table_thread(&writer->tracks, event), extra);
    recent->length =
        put_track(recent->text, track_table_ids(&writer->tracks, track)) - recent->text;
}

ALWAYS_INLINE char *put_track_of(struct writer *writer, char *at, const struct trace_event *event,
                                 uint32_t extra)
{
    uint64_t key = event_track_key(event) + extra;
    struct recent_track *recent = &writer->recent_tracks[key % RECENT_TRACKS];
    if (recent->length == 0 || recent->key != key)
        cache_track(writer, recent, event, extra);
    recent->key = key;
    memcpy(at, recent->text, sizeof recent->text);
    return at + recent->length;
}

static char *put_flow_id(struct writer *writer, char *at, struct text category, struct text id)
{
    return write_number(
        at, id_range_at(&writer->plan.flows, flow_table_number(&writer->flows, category, id)));
}

ALWAYS_INLINE char *put_extra(struct writer *writer, char *at, const struct trace_event *event,
                              size_t index, enum copying copying)
{
    struct text key = event->extras[index].key, value = event->extras[index].value;
    at = put(put_string(writer, at, ",", key, copying), ":");
    if (text_is(key, "bind_id"))
        return put_flow_id(writer, at, key, json_unquote(value));
    if (text_is(key, "id2") && json_member(value, "global").bytes)
        return put(put_flow_id(writer, put(at, "{\"global\":"), key, json_member(value, "global")),
                   "}");
    if (text_is(key, "s") && text_is(value, "\"g\""))
        return put(at, "\"p\""); /* what was global to one rank is not to the job */
    return put_value(writer, at, event, value, copying);
}

/* An extra member may grow by its punctuation and a new id. */
ALWAYS_INLINE size_t length_of(const struct trace_event *event)
{
    size_t length =
        event->category.length + event->name.length + event->id.length + event->args.length;
    for (size_t i = 0; i < event->extra_count; i++)
        length += event->extras[i].key.length + event->extras[i].value.length + 32;
    return length;
}

ALWAYS_INLINE void add_event(struct writer *writer, const struct placed_event *placed,
                             uint32_t extra_track, enum copying copying)
{
    const struct trace_event *event = placed->event;
    writer->event_length = length_of(event);
    char *at = put_phase(room_for(writer, writer->event_length), event->phase);
    at = put_string(writer, at, ",\"cat\":", event->category, copying);
    at = put_string(writer, at, ",\"name\":", event->name, copying);
    at = put_track_of(writer, at, event, extra_track);
    at = write_thousandths(put(at, ",\"ts\":"), placed->start);
    if (event->duration != UNKNOWN || event->phase == 'X')
        at = write_thousandths(put(at, ",\"dur\":"), placed->end - placed->start);
    if (event->phase == 'C') /* a counter's id is part of its name */
        at = put_string(writer, at, ",\"id\":", event->id, copying);
    else if (placed->arrow)
        at = write_number(put(at, ",\"id\":"), placed->arrow);
    else if (event->id.bytes)
        at = put_flow_id(writer, put(at, ",\"id\":"), event->category, event->id);
    for (size_t i = 0; i < event->extra_count; i++)
        at = put_extra(writer, at, event, i, copying);
    if (event->args.bytes)
        at = put_value(writer, put(at, ",\"args\":"), event, event->args, copying);
    end_at(writer, put(at, "}"));
}

static void next_overlap(struct writer *writer)
{
    if (writer->taken < writer->known.list.count)
        writer->overlap = writer->known.list.items[writer->taken++];
    else if (!overlap_finder_next(&writer->finder, &writer->overlap))
        writer->overlap.event = INT64_MAX;
}

static void write_event(void *context, const struct placed_event *placed)
{
    struct writer *writer = context;
    byte_vec *bytes = &writer->out.bytes;
    if (writer->out.is_cancelled)
        return;
    while (writer->overlap.event < placed->place)
        next_overlap(writer);
    struct overlap overlap =
        writer->overlap.event == placed->place ? writer->overlap : (struct overlap){0};
    size_t start = bytes->count;
    if (placed->event->index)
        add_event(writer, placed, overlap.extra_track, BY_INDEX);
    else
        add_event(writer, placed, overlap.extra_track,
                  placed->is_of_overlay ? AS_IT_IS : BY_REPAIR);
    if (overlap.comes_early) {
        sorter_add(writer->held, &(struct sort_key){0, {placed->start - placed->end}},
                   text_after(text_in(bytes), start));
        bytes->count = start;
    }
    rank_output_settle(&writer->out);
}

static char *begin_metadata(struct writer *writer, const char *name, struct track_ids track)
{
    char *at = put_string(writer, put_phase(room_for(writer, 0), 'M'), ",\"name\":", text_of(name),
                          AS_IT_IS);
    return put(put_track(at, track), ",\"ts\":0,\"args\":{");
}

static void write_name(struct writer *writer, const char *kind, struct track_ids track,
                       const char *name)
{
    char *at = put_string(writer, begin_metadata(writer, kind, track), "\"name\":", text_of(name),
                          BY_REPAIR);
    end_at(writer, put(at, "}}"));
}

static void write_sort_index(struct writer *writer, const char *kind, struct track_ids track,
                             int64_t index)
{
    char *at = write_number(put(begin_metadata(writer, kind, track), "\"sort_index\":"), index);
    end_at(writer, put(at, "}}"));
}

static void write_process(struct writer *writer, const struct track_entry *process)
{
    struct track_ids track = {process->id, process->id};
    char *title = rank_process_title(&writer->plan, process);
    write_name(writer, "process_name", track, title);
    write_sort_index(writer, "process_sort_index", track, process->id);
    free(title);
}

static void write_track_names(struct writer *writer)
{
    VEC_EACH (entry, writer->tracks.entries) {
        if (entry->id == 0)
            continue;
        if (entry->process == NO_PROCESS) {
            write_process(writer, entry);
            continue;
        }
        if (entry->kind == TRACK_EXTRA)
            track_table_name_extra(&writer->tracks, entry - writer->tracks.entries.items);
        struct track_ids track = {writer->tracks.entries.items[entry->process].id, entry->id};
        write_name(writer, "thread_name", track, entry->name);
        write_sort_index(writer, "thread_sort_index", track,
                         entry->sort_index >= 0 ? entry->sort_index : entry->id);
    }
}

static void add_to_overlap_finder(void *finder, const struct trace_event *event)
{
    overlap_finder_add(finder, event);
}

/* Reads the file once more, if the first pass has not kept its overlaps. */
static bool begin_file(void *context, const struct trace_source *source, struct error *error)
{
    struct writer *writer = context;
    flow_table_clear(&writer->flows);
    overlap_finder_free(&writer->finder);
    writer->known = source->overlaps;
    writer->taken = 0;
    writer->overlap = (struct overlap){.event = -1};
    return source->overlaps.is_known ||
           job_stream(source, &(struct event_sink){add_to_overlap_finder, &writer->finder}, error);
}

static void write_held(struct writer *writer)
{
    for (const struct sorted_record *held; (held = sorter_next(writer->held));) {
        bytes_add(&writer->out.bytes, held->bytes);
        rank_output_settle(&writer->out);
    }
}

static void write_rank(const void *overlays, struct pack *request, struct result_queue *results)
{
    struct writer writer = {.out = {results, .skipped = strlen(",")},
                            .held = rank_sorter_new(results)};
    struct error error;
    rank_plan_pack(request, &writer.plan);
    writer.tracks.range = writer.plan.tracks;
    writer.flows.spread = id_range_spread(&writer.plan.flows);
    writer.out.gzip = writer.plan.gzip;
    bool read =
        rank_feed(&writer.plan, overlays, &(struct feed_sink){write_event, begin_file, &writer},
                  &writer.tracks, &writer.out.warnings, &error);
    write_held(&writer);
    write_track_names(&writer);
    rank_output_send(&writer.out, read ? NULL : &error);
    sorter_free(writer.held);
    overlap_finder_free(&writer.finder);
    flow_table_clear(&writer.flows);
    track_table_free(&writer.tracks);
    rank_plan_free(&writer.plan);
    rank_output_free(&writer.out);
}

const struct task_kind chrome_task = {"chrome", write_rank, .streams = true};
