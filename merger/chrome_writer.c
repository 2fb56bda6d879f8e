#include "merger/chrome_writer.h"

#include <inttypes.h>

#include "base/version.h"
#include "merger/lane_table.h"
#include "trace/json.h"

struct writer {
    FILE *out;
    const struct alignment *alignment;
    int64_t origin; /* viewers lose precision on large times, so the trace starts at 0 */
    struct interval peers_wanted; /* of the lowest rank that has the chosen steps */
    bool has_events;
    int64_t next_lane_id, next_flow_id;

    /* Of the rank being written. */
    const struct digest *digest;
    const clock_map *clock;
    struct interval wanted;
    struct lane_table lanes;

    /* Of the file being written. */
    int64_t time_base;
    struct names flow_ids;
    size_t repairs, untimed;
};

static void put(struct writer *writer, const char *text)
{
    fputs_unlocked(text, writer->out);
}

static void put_number(struct writer *writer, const char *prefix, int64_t value, int decimals)
{
    char digits[32], *at = digits + sizeof digits;
    *--at = 0;
    for (int place = 0; value || place <= decimals; place++, value /= 10) {
        if (decimals && place == decimals)
            *--at = '.';
        *--at = (char)('0' + value % 10);
    }
    put(writer, prefix);
    put(writer, at);
}

static void put_string(struct writer *writer, const char *prefix, struct text contents)
{
    if (!contents.bytes)
        return;
    put(writer, prefix);
    writer->repairs += json_write_string(writer->out, contents);
}

static void begin_event(struct writer *writer, char phase)
{
    put(writer, writer->has_events ? ",\n{\"ph\":" : "\n{\"ph\":");
    json_write_string(writer->out, (struct text){&phase, 1});
    writer->has_events = true;
}

/* Viewers join flows by id across all processes, and PyTorch reuses ids across categories. */
static int64_t flow_id(struct writer *writer, struct text category, struct text id)
{
    const uint64_t key[] = {hash_bytes(HASH_SEED, category.bytes, category.length),
                            hash_bytes(HASH_SEED, id.bytes, id.length)};
    struct text bytes = {(const char *)key, sizeof key};
    return writer->next_flow_id + (int64_t)names_intern(&writer->flow_ids, bytes);
}

static void put_extra(struct writer *writer, struct text key, struct text value)
{
    put_string(writer, ",", key);
    put(writer, ":");
    if (text_is(key, "bind_id")) {
        put_number(writer, "", flow_id(writer, key, json_unquote(value)), 0);
    } else if (text_is(key, "id2") && json_member(value, "global").bytes) {
        put_number(writer, "{\"global\":", flow_id(writer, key, json_member(value, "global")), 0);
        put(writer, "}");
    } else if (text_is(key, "s") && text_is(value, "\"g\"")) {
        put(writer, "\"p\""); /* what was global to one rank is not to the job */
    } else {
        writer->repairs += json_write_value(writer->out, value);
    }
}

static int64_t common_time(const struct writer *writer, int64_t time)
{
    return clock_to_common(writer->clock, time + writer->time_base);
}

static void write_event(void *context, const struct trace_event *event)
{
    struct writer *writer = context;
    if (event->phase == 'M' && lane_table_take_metadata(&writer->lanes, event))
        return;
    int64_t start = writer->origin, end = writer->origin;
    if (event->phase != 'M' && event->start != UNKNOWN) {
        start = common_time(writer, event->start);
        end = common_time(writer, event->start + max64(event->duration, 0));
        if (end < writer->wanted.start || start > writer->wanted.end)
            return;
    }
    writer->untimed += start < writer->origin || (event->phase != 'M' && event->start == UNKNOWN);

    struct lane_ids lane = lane_table_use(&writer->lanes, event, &writer->next_lane_id);
    begin_event(writer, event->phase);
    put_string(writer, ",\"cat\":", event->category);
    put_string(writer, ",\"name\":", event->name);
    put_number(writer, ",\"pid\":", lane.process, 0);
    put_number(writer, ",\"tid\":", lane.thread, 0);
    put_number(writer, ",\"ts\":", max64(start - writer->origin, 0), 3);
    if (event->duration != UNKNOWN || event->phase == 'X')
        put_number(writer, ",\"dur\":", max64(end - start, 0), 3);
    if (event->phase == 'C') /* a counter's id is part of its name */
        put_string(writer, ",\"id\":", event->id);
    else if (event->id.bytes)
        put_number(writer, ",\"id\":", flow_id(writer, event->category, event->id), 0);
    for (size_t i = 0; i < event->extra_count; i++)
        put_extra(writer, event->extras[i].key, event->extras[i].value);
    if (event->args.bytes) {
        put(writer, ",\"args\":");
        writer->repairs += json_write_value(writer->out, event->args);
    }
    put(writer, "}");
}

static void begin_metadata(struct writer *writer, const char *name, struct lane_ids lane)
{
    begin_event(writer, 'M');
    put_string(writer, ",\"name\":", text_of(name));
    put_number(writer, ",\"pid\":", lane.process, 0);
    put_number(writer, ",\"tid\":", lane.thread, 0);
    put(writer, ",\"ts\":0,\"args\":{");
}

static void write_label(struct writer *writer, const char *name, struct lane_ids lane,
                        const char *key, const char *value)
{
    begin_metadata(writer, name, lane);
    put_string(writer, key, text_of(value));
    put(writer, "}}");
}

static void write_sort_index(struct writer *writer, const char *name, struct lane_ids lane,
                             int64_t index)
{
    begin_metadata(writer, name, lane);
    put_number(writer, "\"sort_index\":", index, 0);
    put(writer, "}}");
}

static void write_process(struct writer *writer, const struct lane_entry *process)
{
    const struct digest *digest = writer->digest;
    struct lane_ids lane = {process->id, process->id};
    /* Zero-padded, since some viewers sort by name. */
    int width = snprintf(NULL, 0, "%d", writer->alignment->job->world_size - 1);
    char *title = xformat("rank %0*d%s%s%s%s%s%s%s", width, digest->rank, digest->host ? " (" : "",
                          digest->host ? digest->host : "", digest->host ? ")" : "",
                          process->name[0] ? " " : "", process->name, process->label ? " " : "",
                          process->label ? process->label : "");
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

/* The chosen steps, up to the end of their last collective: a GPU runs behind its host. */
static struct interval wanted_time(const struct digest *digest, const struct step_range *range)
{
    if (!range->given)
        return (struct interval){INT64_MIN, INT64_MAX};
    struct interval wanted = {INT64_MAX, INT64_MIN};
    VEC_EACH (step, digest->steps)
        if (step_range_has(range, step->number))
            wanted = (struct interval){min64(wanted.start, step->start + 1),
                                       max64(wanted.end, step->end - 1)};
    VEC_EACH (call, digest->calls)
        if (step_range_has(range, call->step))
            wanted.end = max64(wanted.end, call->end);
    return wanted;
}

/* A rank that lacks the chosen steps, or numbers them differently, follows the others. */
static struct interval wanted_beside_peers(const struct writer *writer,
                                           const struct step_range *range)
{
    struct interval own = wanted_time(writer->digest, range), peers = writer->peers_wanted;
    if (!range->given ||
        (own.start <= own.end && min64(own.end, peers.end) - max64(own.start, peers.start) >=
                                     min64(own.end - own.start, peers.end - peers.start) / 2))
        return own;
    WARN(&writer->alignment->job->warnings,
         "%s: rank %d has no such steps at the time that its peers do, so their time was taken.",
         digest_path(writer->digest), writer->digest->rank);
    return peers;
}

static bool write_source(struct writer *writer, const struct trace_source *source,
                         struct error *error)
{
    string_vec *warnings = &writer->alignment->job->warnings;
    writer->time_base = source->time_base;
    writer->repairs = writer->untimed = 0;
    bool read = job_stream(source, &(struct event_sink){write_event, writer}, error);
    writer->next_flow_id += (int64_t)names_count(&writer->flow_ids);
    names_free(&writer->flow_ids);
    if (writer->repairs)
        WARN(warnings, "%s: repaired %zu place%s where the text was not valid JSON.", source->path,
             writer->repairs, plural(writer->repairs));
    if (writer->untimed)
        WARN(warnings, "%s: put %zu event%s with no usable timestamp at time 0.", source->path,
             writer->untimed, plural(writer->untimed));
    return read;
}

static bool write_rank(struct writer *writer, size_t slot, const struct step_range *steps,
                       struct error *error)
{
    writer->digest = &writer->alignment->job->ranks.items[slot];
    writer->clock = &writer->alignment->clocks[slot].map;
    writer->wanted = wanted_beside_peers(writer, steps);
    if (writer->alignment->job->last)
        writer->wanted.start = max64(writer->wanted.start, writer->digest->window.start);
    bool read = true;
    VEC_EACH (source, writer->digest->sources)
        read = read && write_source(writer, source, error);
    write_lane_names(writer);
    lane_table_free(&writer->lanes);
    return read;
}

static bool is_selected(const struct timeline_selection *selection, int rank)
{
    return selection->ranks.count == 0 ||
           bsearch(&rank, selection->ranks.items, selection->ranks.count, sizeof rank, compare_int);
}

bool chrome_write(FILE *out, const struct alignment *alignment,
                  const struct timeline_selection *selection, struct error *error)
{
    const struct job *job = alignment->job;
    struct writer writer = {.out = out,
                            .alignment = alignment,
                            .origin = INT64_MAX,
                            .next_lane_id = 1,
                            .next_flow_id = 1};
    for (size_t slot = job->ranks.count; slot--;) {
        struct interval wanted = wanted_time(&job->ranks.items[slot], &selection->steps);
        writer.peers_wanted = wanted.start <= wanted.end ? wanted : writer.peers_wanted;
        writer.origin = min64(writer.origin, job->ranks.items[slot].window.start);
    }
    fprintf(out,
            "{\"ddptrace\":{\"version\":\"%s\"},\"displayTimeUnit\":\"ms\","
            "\"baseTimeNanoseconds\":%" PRId64 ",\"traceEvents\":[",
            DDPTRACE_VERSION, writer.origin);
    for (size_t slot = 0; slot < job->ranks.count && !ferror(out); slot++)
        if (is_selected(selection, job->ranks.items[slot].rank) &&
            !write_rank(&writer, slot, &selection->steps, error))
            return false;
    put(&writer, "\n]}\n");
    return true;
}
