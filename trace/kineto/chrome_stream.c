#include "trace/kineto/chrome_stream.h"

#include "base/limits.h"
#include "trace/kineto/slice_pairs.h"
#include "trace/kineto/stream_damage.h"
#include "trace/kineto/time_bounds.h"

#define WINDOW (512 << 10)
#define USUAL_ARGS_BYTES 4096

#define MERGED_PROPERTY "ddptrace"
#define IS_MERGED "this is the output of ddptrace merge, not a rank's own file"

enum place {
    IN_PROPERTIES,
    IN_EVENTS,
    AT_END,
};

struct stream {
    struct input input;
    const struct chrome_visitor *visitor;
    enum place place;
    bool has_list, bare_array;
    size_t events;
    struct stream_damage damage;
    struct slice_pairs pairs;

    /* What the last scan found. */
    bool more;
    struct text scanned, key, value;
    struct event_scanner scanner;
};

static void check_limits(struct stream *stream)
{
    const struct chrome_visitor *visitor = stream->visitor;
    const struct slice_pairs *pairs = &stream->pairs;
    const char *exceeded_limit =
        visitor->exceeded_limit ? visitor->exceeded_limit(visitor->context) : NULL;
    if (stream->events > FREE_EVENTS + MAX_EVENTS_PER_BYTE * stream->input.taken)
        exceeded_limit = "it inflates to more events than it has bytes, as no real trace does";
    if (names_are_too_many(pairs->open_count + pairs->open.count, pairs->open_bytes))
        exceeded_limit = "over a million slices, or 128 MiB of them, have begun and not ended";
    if (exceeded_limit)
        input_refuse(&stream->input, exceeded_limit);
}

/* Runs one scan, again with more bytes until it has enough, and consumes them if it succeeds. */
ALWAYS_INLINE enum json_status scan(struct stream *stream,
                                    void (*scanner)(struct stream *, struct json_cursor *))
{
    struct input *input = &stream->input;
    for (;;) {
        struct json_cursor cursor = {input->at, input->end, input->exhausted, JSON_OK};
        scanner(stream, &cursor);
        stream->scanned = (struct text){input->at, cursor.at - input->at};
        if (cursor.status == JSON_OK)
            input->at = cursor.at;
        if (cursor.status != JSON_CUT || input->exhausted)
            return cursor.status;
        check_limits(stream);
        input_refill(input);
        stream->scanner.resume = NULL;
    }
}

static void scan_event(struct stream *stream, struct json_cursor *cursor)
{
    stream->more = event_scanner_next(&stream->scanner, cursor);
}

ALWAYS_INLINE void emit_event(struct stream *stream, struct trace_event *event, void *memo,
                              bool bad_time)
{
    const struct chrome_visitor *visitor = stream->visitor;
    if (visitor->times.is_needed)
        bad_time |= time_bounds_enforce(&visitor->times, event);
    stream->events++;
    stream->damage.badly_timed += bad_time;
    visitor->event(visitor->context, event, memo);
}

static void take_end(struct stream *stream, struct trace_event *end)
{
    struct trace_event *slice = slice_pairs_end(&stream->pairs, end);
    bool bad_time = slice && (slice->duration < 0 || slice->duration > MAX_DURATION);
    if (bad_time)
        slice->duration = UNKNOWN;
    stream->damage.unpaired += !slice;
    emit_event(stream, slice ? slice : end, NULL, bad_time);
}

ALWAYS_INLINE void take_event(struct stream *stream)
{
    struct event_scanner *found = &stream->scanner;
    struct trace_event *event = &found->event;
    stream->damage.with_too_many_members += found->too_many_members;
    if (event->phase < 'A' || event->phase > 'z')
        stream->damage.unreadable += found->has_members; /* some writers end the list with {} */
    else if (event->phase == 'B' && event->start != UNKNOWN)
        slice_pairs_begin(&stream->pairs, event, stream->scanned);
    else if (event->phase == 'E' && event->start != UNKNOWN)
        take_end(stream, event);
    else
        emit_event(stream, event, found->memo, found->bad_time);
}

/* Counts the scanned text as repaired, or else returns false and counts it as unreadable: zeroes
 * that a crash left inside a string join the halves of two events or properties. */
static bool accept_repair(struct stream *stream)
{
    static const char hole[16];
    struct text text = stream->scanned;
    bool has_hole = memmem(text.bytes, text.length, hole, sizeof hole);
    stream->damage.repaired += !has_hole;
    stream->damage.unreadable += has_hole;
    stream->damage.unreadable_bytes += has_hole ? text.length : 0;
    return !has_hole;
}

/* Checks an event that the index has not validated. False if it is no event after all. */
static bool check_unindexed(struct stream *stream)
{
    return (json_is_strict(stream->scanned) &&
            !(stream->more && stream->scanner.name_was_guessed)) ||
           accept_repair(stream);
}

/* Up to the list's closing bracket, or a fault. */
static enum json_status read_events(struct stream *stream)
{
    enum json_status status;
    while ((status = scan(stream, scan_event)) == JSON_OK) {
        if ((!stream->more || !stream->scanner.event.index) && !check_unindexed(stream) &&
            stream->more)
            continue;
        if (!stream->more) {
            stream->place = stream->bare_array ? AT_END : IN_PROPERTIES;
            break;
        }
        take_event(stream);
    }
    return status;
}

static void scan_opening(struct stream *stream, struct json_cursor *cursor)
{
    stream->bare_array = json_peek(cursor) == '[';
    stream->place = stream->bare_array ? IN_EVENTS : IN_PROPERTIES;
    json_enter(cursor, stream->bare_array ? '[' : '{');
}

/* Takes a whole member, or for traceEvents just its opening bracket. */
static void scan_property(struct stream *stream, struct json_cursor *cursor)
{
    stream->more = json_next_key(cursor, &stream->key);
    if (stream->more && text_is(stream->key, "traceEvents"))
        json_enter(cursor, '[');
    else if (stream->more)
        stream->value = json_value(cursor);
}

static enum json_status read_property(struct stream *stream)
{
    enum json_status status = scan(stream, scan_property);
    if (status != JSON_OK)
        return status;
    bool is_whole = json_is_strict(stream->scanned) || accept_repair(stream);
    if (!stream->more) {
        stream->place = AT_END;
    } else if (text_is(stream->key, "traceEvents")) {
        stream->has_list = true;
        stream->place = IN_EVENTS;
    } else if (text_is(stream->key, MERGED_PROPERTY)) {
        input_refuse(&stream->input, IS_MERGED);
    } else if (is_whole) {
        stream->visitor->property(stream->visitor->context, stream->key, stream->value);
    }
    return JSON_OK;
}

/* A slice is still of use without its arguments. */
static bool pass_damage(struct stream *stream)
{
    struct event_scanner *found = &stream->scanner;
    bool keeps_slice = stream->place == IN_EVENTS && stream->more && found->args_are_broken &&
                       found->event.phase == 'X' && found->event.start != UNKNOWN &&
                       found->event.duration != UNKNOWN && found->event.thread.bytes;
    if (keeps_slice)
        emit_event(stream, &found->event, NULL, false);
    stream->damage.without_args += keeps_slice;
    stream->damage.unreadable += !keeps_slice;
    stream->place = IN_EVENTS;
    found->resume = NULL;
    return stream_damage_skip(&stream->damage, &stream->input, keeps_slice ? USUAL_ARGS_BYTES : 0);
}

static bool only_space_remains(struct input *input)
{
    for (; input_need(input, 1); input->at++)
        if ((unsigned char)*input->at > ' ')
            return false;
    return true;
}

static void read_document(struct stream *stream)
{
    struct input *input = &stream->input;
    struct stream_damage *damage = &stream->damage;
    if (input_need(input, 3) && memcmp(input->at, "\xef\xbb\xbf", 3) == 0)
        input->at += 3;
    enum json_status status = scan(stream, scan_opening);
    while (!input->is_refused &&
           (status == JSON_OK || (status == JSON_MALFORMED && pass_damage(stream)))) {
        if (stream->place != AT_END) {
            status = stream->place == IN_EVENTS ? read_events(stream) : read_property(stream);
            continue;
        }
        bool is_all = only_space_remains(input);
        if (is_all || damage->unreadable + damage->without_args == 0) {
            damage->has_trailer = !is_all;
            return;
        }
        status = JSON_MALFORMED; /* that was the end of something inside the damage */
    }
    /* The format lets a bare array stop between events. */
    damage->lacks_bracket = stream->bare_array && status == JSON_CUT && !stream->more;
    damage->breaks_off = !damage->lacks_bracket;
}

bool chrome_stream_recognizes(struct text head)
{
    static const char *const keys[] = {"\"traceEvents\"", "\"deviceProperties\"",
                                       "\"distributedInfo\"", "\"ph\""};
    struct json_cursor cursor =
        json_cursor_of(text_starts(head, "\xef\xbb\xbf") ? text_after(head, 3) : head);
    char first = json_peek(&cursor);
    if ((first != '{' && first != '[') || text_has(head, "\"" MERGED_PROPERTY "\":"))
        return false;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_has(head, keys[i]))
            return true;
    return false;
}

/* Why an unread input cannot be a JSON trace, or NULL. */
static const char *why_not_json(struct input *input, const char *path)
{
    struct text head = input_head(input);
    if (head.length == 0)
        return "the file is empty";
    if (input_is_packed(head))
        return "it is packed twice; unpack it once";
    if (text_starts(head, "7z\xbc\xaf") || text_starts(head, "Rar!\x1a") ||
        text_starts(head, "\x04\x22\x4d\x18"))
        return "this is packed with 7z, RAR or LZ4; unpack it first";
    if (text_starts(head, "SQLite format 3"))
        return "it is an SQLite database, but no export of Nsight Systems";
    if (text_starts(head, "\xff\xfe") || text_starts(head, "\xfe\xff"))
        return "this is UTF-16; save it as UTF-8";
    if (string_ends(path, ".pftrace") && head.bytes[0] == '\n' && !chrome_stream_recognizes(head))
        return "this is a timeline in Perfetto's format, as ddptrace merge writes, and not a "
               "rank's own file";
    return NULL;
}

bool chrome_stream(const char *path, const struct chrome_visitor *visitor, string_vec *warnings,
                   struct error *error)
{
    struct stream stream = {.visitor = visitor, .scanner.kernel = json_kernel()};
    struct input *input = &stream.input;
    if (!input_open(input, path, WINDOW, error))
        return false;
    input->buffers.is_known_sound = visitor->is_known_sound;
    const char *other_format = why_not_json(input, path);
    if (!other_format)
        read_document(&stream);
    check_limits(&stream);
    for (struct trace_event *begin;
         !input->is_refused && (begin = slice_pairs_next_unended(&stream.pairs));) {
        stream.damage.unpaired++;
        emit_event(&stream, begin, NULL, false);
    }
    if (visitor->losses)
        stream_damage_sum_up(&stream.damage, input, visitor->losses);
    bool is_usable = (stream.has_list || stream.events) && !input->is_refused;
    if (is_usable)
        stream_damage_warn(&stream.damage, input, path, stream.events, warnings);
    else
        error_set(error, "%s: %s", path,
                  input->fault[0] ? input->fault
                  : other_format  ? other_format
                                  : NO_TRACE_AT_ALL);
    event_scanner_free(&stream.scanner);
    slice_pairs_free(&stream.pairs);
    input_close(input);
    return is_usable;
}
