#include "trace/chrome_stream.h"

#include "base/input.h"
#include "trace/event_scanner.h"

#define WINDOW (256 << 10)

struct stream {
    struct input input;
    const struct chrome_visitor *visitor;
    bool has_events, bare_array;
    size_t events, unreadable, badly_timed, crowded;

    /* What the last scan found. */
    bool more;
    struct text key, value;
    struct event_scanner scanner;
};

/* Runs one scan, again with more bytes until it has enough, and consumes them if it succeeds. */
ALWAYS_INLINE enum json_status scan(struct stream *stream,
                                    void (*scanner)(struct stream *, struct json_cursor *))
{
    struct input *input = &stream->input;
    for (;;) {
        struct json_cursor cursor = {input->at, input->end, input->exhausted, JSON_OK};
        scanner(stream, &cursor);
        if (cursor.status == JSON_OK)
            input->at = cursor.at;
        if (cursor.status != JSON_CUT || input->exhausted)
            return cursor.status;
        input_refill(input);
        stream->scanner.resume = NULL;
    }
}

static void scan_event(struct stream *stream, struct json_cursor *cursor)
{
    stream->more = event_scanner_next(&stream->scanner, cursor);
}

/* Moves to the next "{" that follows "}," and so is likely to open an event. */
static bool skip_to_next_event(struct input *input)
{
    for (char last = 0, before_last = 0; input_need(input, 1); input->at++) {
        char byte = *input->at;
        if (byte == '{' && last == ',' && before_last == '}')
            return true;
        if ((unsigned char)byte > ' ') {
            before_last = last;
            last = byte;
        }
    }
    return false;
}

/* True if the array was read up to its closing bracket. */
static bool read_events(struct stream *stream)
{
    struct event_scanner *found = &stream->scanner;
    for (;;) {
        enum json_status status = scan(stream, scan_event);
        if (status == JSON_CUT)
            return false;
        if (status == JSON_MALFORMED) {
            stream->unreadable++;
            if (!skip_to_next_event(&stream->input))
                return false;
        } else if (!stream->more) {
            return true;
        } else if (found->event.phase < 'A' || found->event.phase > 'z') {
            stream->unreadable += found->has_members; /* some writers end the list with {} */
        } else {
            stream->events++;
            stream->badly_timed += found->bad_time;
            stream->crowded += found->too_many_members;
            stream->visitor->event(stream->visitor->context, &found->event);
        }
    }
}

static void scan_opening(struct stream *stream, struct json_cursor *cursor)
{
    stream->bare_array = json_peek(cursor) == '[';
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

/* True if the document was read to its end. */
static bool read_document(struct stream *stream)
{
    struct input *input = &stream->input;
    if (input_need(input, 3) && memcmp(input->at, "\xef\xbb\xbf", 3) == 0)
        input->at += 3;
    if (scan(stream, scan_opening) != JSON_OK)
        return false;
    if (stream->bare_array) {
        /* The format lets a bare array stop between events, without its closing bracket. */
        bool whole = read_events(stream) || (!stream->more && !input->fault[0]);
        stream->has_events = stream->events > 0;
        return whole;
    }
    while (scan(stream, scan_property) == JSON_OK) {
        if (!stream->more)
            return true;
        if (!text_is(stream->key, "traceEvents")) {
            stream->visitor->property(stream->visitor->context, stream->key, stream->value);
            continue;
        }
        stream->has_events = true;
        if (!read_events(stream))
            return false;
    }
    return false;
}

static bool only_space_remains(struct input *input)
{
    while (input_need(input, 1))
        if ((unsigned char)*input->at++ > ' ')
            return false;
    return true;
}

static void warn_of_damage(struct stream *stream, const char *path, bool whole,
                           string_vec *warnings)
{
    bool trailing = whole && !only_space_remains(&stream->input);
    if (!whole || stream->input.fault[0])
        WARN(warnings, "%s: %s; the %zu events before that were read.", path,
             stream->input.fault[0] ? stream->input.fault : "the JSON breaks off", stream->events);
    if (trailing)
        WARN(warnings, "%s: what follows the end of the trace was not read.", path);
    if (stream->unreadable)
        WARN(warnings, "%s: skipped %zu unreadable event%s.", path, stream->unreadable,
             plural(stream->unreadable));
    if (stream->badly_timed)
        WARN(warnings, "%s: ignored an impossible timestamp or duration in %zu event%s.", path,
             stream->badly_timed, plural(stream->badly_timed));
    if (stream->crowded)
        WARN(warnings, "%s: kept only the first %d non-standard members of %zu event%s.", path,
             EVENT_MAX_EXTRAS, stream->crowded, plural(stream->crowded));
}

bool chrome_stream(const char *path, const struct chrome_visitor *visitor, string_vec *warnings,
                   struct error *error)
{
    struct stream stream = {.visitor = visitor, .scanner.indexer = json_kernel()->run};
    if (!input_open(&stream.input, path, WINDOW, error))
        return false;
    bool empty = !input_need(&stream.input, 1);
    bool whole = read_document(&stream);
    if (stream.has_events)
        warn_of_damage(&stream, path, whole, warnings);
    else
        error_set(error, "%s: %s", path,
                  stream.input.fault[0] ? stream.input.fault
                  : empty               ? "the file is empty"
                                        : "neither a rank file nor a JSON trace with traceEvents");
    input_close(&stream.input);
    return stream.has_events;
}
