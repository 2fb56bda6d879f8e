#include "merger/timeline/chrome_writer.h"

#include <stdio.h>

#include "merger/timeline/digits.h"
#include "merger/timeline/flow_table.h"
#include "merger/timeline/rank_feed.h"
#include "trace/json/json.h"
#include "trace/json/json_index.h"
#include "trace/load/job.h"

#define RECENT_TRACKS 64
#define NUMBER_ROOM 64

/* Caches the output's "pid" and "tid" text for a track of the input. */
struct recent_track {
    uint64_t key;
    char text[NUMBER_ROOM];
    size_t length;
};

struct writer {
    struct rank_plan plan;
    struct rank_output out;
    struct track_table tracks;
    struct recent_track recent_tracks[RECENT_TRACKS];
    struct flow_table flows;
    size_t source;       /* the one being written */
    struct sorter *held; /* events that are kept back until the others are written, longest first */
};

ALWAYS_INLINE void put(struct writer *writer, const char *text)
{
    bytes_add(&writer->out.bytes, text_of(text));
}

/* Where `length` more bytes can go, and NUMBER_ROOM beyond them. */
ALWAYS_INLINE char *room_for(struct writer *writer, size_t length)
{
    return VEC_RESERVE(writer->out.bytes, writer->out.bytes.count + length + NUMBER_ROOM) +
           writer->out.bytes.count;
}

ALWAYS_INLINE void put_number(struct writer *writer, const char *prefix, int64_t value)
{
    put(writer, prefix);
    char *end = write_number(room_for(writer, 0), value);
    writer->out.bytes.count = end - writer->out.bytes.items;
}

ALWAYS_INLINE void put_time(struct writer *writer, const char *prefix, int64_t time)
{
    put_number(writer, prefix, time / MICROSECOND);
    unsigned rest = time % MICROSECOND;
    const char decimals[] = {'.', '0' + rest / 100, '0' + rest / 10 % 10, '0' + rest % 10};
    bytes_add(&writer->out.bytes, (struct text){decimals, sizeof decimals});
}

/* With an `index`, the text is known to be valid JSON and is copied as it is. It may be NULL. */
ALWAYS_INLINE void put_string(struct writer *writer, const char *prefix, struct text contents,
                              const struct json_index *index)
{
    if (!contents.bytes)
        return;
    put(writer, prefix);
    if (!index || contents.bytes[-1] != '"') {
        json_write_string(&writer->out.bytes, contents);
        return;
    }
    char *out = room_for(writer, contents.length);
    memcpy(out, contents.bytes - 1, 32);
    if (contents.length + 2 > 32)
        memcpy(out, contents.bytes - 1, contents.length + 2);
    writer->out.bytes.count += contents.length + 2;
}

static void put_value(struct writer *writer, struct text value, const struct json_index *index)
{
    if (!index) {
        json_write_value(&writer->out.bytes, value);
        return;
    }
    char *end = json_index_compact(index, value, room_for(writer, value.length));
    writer->out.bytes.count = end - writer->out.bytes.items;
}

ALWAYS_INLINE void begin_event(struct writer *writer, char phase)
{
    put(writer, ",\n{\"ph\":");
    if (phase == '\\')
        json_write_string(&writer->out.bytes, (struct text){&phase, 1});
    else
        bytes_add(&writer->out.bytes, (struct text){(const char[]){'"', phase, '"'}, 3});
}

static void put_track(struct writer *writer, struct track_ids track)
{
    put_number(writer, ",\"pid\":", track.process);
    put_number(writer, ",\"tid\":", track.thread);
}

static void put_track_of(struct writer *writer, const struct trace_event *event, uint64_t key,
                         uint32_t extra)
{
    key += extra;
    struct recent_track *recent = &writer->recent_tracks[key % RECENT_TRACKS];
    size_t start = writer->out.bytes.count;
    if (recent->length && recent->key == key) {
        memcpy(room_for(writer, 0), recent->text, sizeof recent->text);
        writer->out.bytes.count += recent->length;
        return;
    }
    size_t track =
        track_table_extra(&writer->tracks, track_table_thread(&writer->tracks, event), extra);
    put_track(writer, track_table_ids(&writer->tracks, track));
    *recent = (struct recent_track){key, .length = writer->out.bytes.count - start};
    memcpy(recent->text, writer->out.bytes.items + start, recent->length);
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

static void hold_back(struct writer *writer, size_t start, int64_t duration)
{
    struct text text = text_after(text_in(&writer->out.bytes), start);
    sorter_add(writer->held, &(struct sort_key){0, {-duration}}, text);
    writer->out.bytes.count = start;
}

static void write_event(void *context, const struct placed_event *placed)
{
    struct writer *writer = context;
    const struct trace_event *event = placed->event;
    const struct json_index *index = event->index;
    if (writer->out.is_cancelled)
        return;
    uint64_t track_key = event_track_key(event);
    const source_vec *sources = &writer->plan.sources;
    struct overlap overlap =
        writer->source < sources->count
            ? overlaps_look_up(&sources->items[writer->source].overlaps, track_key, event)
            : (struct overlap){0};
    size_t start = writer->out.bytes.count;
    begin_event(writer, event->phase);
    put_string(writer, ",\"cat\":", event->category, index);
    put_string(writer, ",\"name\":", event->name, index);
    put_track_of(writer, event, track_key, overlap.extra_track);
    put_time(writer, ",\"ts\":", placed->start);
    if (event->duration != UNKNOWN || event->phase == 'X')
        put_time(writer, ",\"dur\":", placed->end - placed->start);
    if (event->phase == 'C') /* a counter's id is part of its name */
        put_string(writer, ",\"id\":", event->id, index);
    else if (placed->arrow)
        put_number(writer, ",\"id\":", placed->arrow);
    else if (event->id.bytes)
        put_number(writer, ",\"id\":", flow_id(writer, event->category, event->id));
    for (size_t i = 0; i < event->extra_count; i++)
        put_extra(writer, event->extras[i].key, event->extras[i].value, index);
    if (event->args.bytes) {
        put(writer, ",\"args\":");
        put_value(writer, event->args, index);
    }
    put(writer, "}");
    if (overlap.comes_early)
        hold_back(writer, start, placed->end - placed->start);
    rank_output_settle(&writer->out);
}

static void begin_metadata(struct writer *writer, const char *name, struct track_ids track)
{
    begin_event(writer, 'M');
    put_string(writer, ",\"name\":", text_of(name), NULL);
    put_track(writer, track);
    put(writer, ",\"ts\":0,\"args\":{");
}

static void write_label(struct writer *writer, const char *name, struct track_ids track,
                        const char *key, const char *value)
{
    begin_metadata(writer, name, track);
    put_string(writer, key, text_of(value), NULL);
    put(writer, "}}");
}

static void write_sort_index(struct writer *writer, const char *name, struct track_ids track,
                             int64_t index)
{
    begin_metadata(writer, name, track);
    put_number(writer, "\"sort_index\":", index);
    put(writer, "}}");
}

static void write_process(struct writer *writer, const struct track_entry *process)
{
    struct track_ids track = {process->id, process->id};
    char *title = rank_process_title(&writer->plan, process);
    write_label(writer, "process_name", track, "\"name\":", title);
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
        write_label(writer, "thread_name", track, "\"name\":", entry->name);
        write_sort_index(writer, "thread_sort_index", track,
                         entry->sort_index >= 0 ? entry->sort_index : entry->id);
    }
}

static void end_file(void *context)
{
    struct writer *writer = context;
    flow_table_end_file(&writer->flows);
    writer->source++;
}

static void add_to_overlap_finder(void *finder, const struct trace_event *event)
{
    overlap_finder_add(finder, event);
}

/* Reads the files whose overlapping slices the first pass did not look for. */
static bool find_overlaps(source_vec *sources, struct error *error)
{
    bool read = true;
    VEC_EACH (source, *sources) {
        struct overlap_finder finder = {0};
        if (!read || source->overlaps.is_known)
            continue;
        read = job_stream(source, &(struct event_sink){add_to_overlap_finder, &finder}, error);
        overlaps_free(&source->overlaps);
        source->overlaps = overlap_finder_finish(&finder);
    }
    return read;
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
        find_overlaps(&writer.plan.sources, &error) &&
        rank_feed(&writer.plan, overlays, &(struct feed_sink){write_event, end_file, &writer},
                  &writer.tracks, &writer.out.warnings, &error);
    write_held(&writer);
    write_track_names(&writer);
    rank_output_send(&writer.out, read ? NULL : &error);
    sorter_free(writer.held);
    track_table_free(&writer.tracks);
    rank_plan_free(&writer.plan);
    rank_output_free(&writer.out);
}

const struct task_kind chrome_task = {"chrome", write_rank, .streams = true};
