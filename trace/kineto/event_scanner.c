#include "trace/kineto/event_scanner.h"

/* Well within JSON_MAX_DEPTH, with the arrays that the innermost can hold. */
#define DEEPEST_OBJECT 16
#define LONGEST_GUESSED_NAME (64 << 10)

#define MEMBERS(X)                                                                                 \
    X(MEMBER_PHASE, "ph")                                                                          \
    X(MEMBER_NAME, "name")                                                                         \
    X(MEMBER_CATEGORY, "cat")                                                                      \
    X(MEMBER_PROCESS, "pid")                                                                       \
    X(MEMBER_THREAD, "tid")                                                                        \
    X(MEMBER_START, "ts")                                                                          \
    X(MEMBER_DURATION, "dur")                                                                      \
    X(MEMBER_ARGS, "args")                                                                         \
    X(MEMBER_ID, "id")

#define AS_MEMBER(member, key) member,
enum member {
    MEMBERS(AS_MEMBER) MEMBER_COUNT
};

ALWAYS_INLINE void start_event(struct event_scanner *scanner)
{
    struct trace_event *event = &scanner->event;
    event->phase = 0;
    event->role = ROLE_NONE;
    event->name = event->category = event->process = event->thread = (struct text){0};
    event->id = event->args = (struct text){0};
    event->start = event->duration = UNKNOWN;
    event->step = event->correlation = event->off_cpu = 0;
    event->track = event->extra_count = 0;
    event->log_size = 0;
    event->name_memo = NULL;
    event->index = NULL;
    event->args_are_flat = false;
    scanner->has_members = scanner->bad_time = scanner->too_many_members = false;
    scanner->name_was_guessed = scanner->args_are_broken = false;
}

ALWAYS_INLINE int64_t time_within(struct event_scanner *scanner, int64_t time, int64_t low,
                                  int64_t high)
{
    if (time >= low && time <= high)
        return time;
    scanner->bad_time = true;
    return UNKNOWN;
}

/* The value of up to eight digits. The bytes before them must be readable. */
ALWAYS_INLINE int64_t digits_before(const char *end, size_t count)
{
    uint64_t word = load_word(end - 8) & 0x0f0f0f0f0f0f0f0fULL << (64 - 8 * count);
    word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
    word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
    return (int64_t)((word * (10000ULL << 32 | 1)) >> 32);
}

/* Those of the last `count` bytes, up to eight, that are no digits: '.', '-', '"', 'e', 'l', ']'
 * and '}' all lack the bit 0x10 or have the bit 0x40. */
ALWAYS_INLINE uint64_t others_before(const char *end, size_t count)
{
    uint64_t word = load_word(end - 8);
    return (~word | word >> 2) & 0x1010101010101010ULL << (64 - 8 * count);
}

/* json_microseconds, for a value that an index has validated. Nearly all are whole, or have three
 * decimals. */
ALWAYS_INLINE int64_t validated_microseconds(struct text value)
{
    const char *end = value.bytes + value.length;
    bool has_decimals = value.length > 4 && end[-4] == '.';
    size_t whole = value.length - (has_decimals ? 4 : 0);
    const char *point = value.bytes + whole;
    if (whole > 16 || *value.bytes < '0' || *value.bytes > '8' ||
        others_before(point, whole < 8 ? whole : 8) ||
        (whole > 8 && others_before(point - 8, whole - 8)))
        return json_microseconds(value);
    int64_t time = whole > 8
                       ? digits_before(point - 8, whole - 8) * 100000000 + digits_before(point, 8)
                       : digits_before(point, whole);
    return time * 1000 + (has_decimals ? digits_before(end, 3) : 0);
}

ALWAYS_INLINE void add_extra(struct event_scanner *scanner, struct text key, struct text value)
{
    struct trace_event *event = &scanner->event;
    if (event->extra_count < EVENT_MAX_EXTRAS) {
        event->extras[event->extra_count].key = key;
        event->extras[event->extra_count++].value = value;
    } else {
        scanner->too_many_members = true;
    }
}

/* False if it is not one of the standard members. */
ALWAYS_INLINE bool set_member(struct event_scanner *scanner, enum member member, struct text value,
                              int64_t (*microseconds)(struct text))
{
    struct trace_event *event = &scanner->event;
    if (member == MEMBER_PHASE && value.length > 2)
        event->phase = value.bytes[1];
    else if (member == MEMBER_NAME)
        event->name = json_unquote(value);
    else if (member == MEMBER_CATEGORY)
        event->category = json_unquote(value);
    else if (member == MEMBER_PROCESS)
        event->process = json_unquote(value);
    else if (member == MEMBER_THREAD)
        event->thread = json_unquote(value);
    else if (member == MEMBER_START)
        event->start = time_within(scanner, microseconds(value), -MAX_DURATION, MAX_TIME);
    else if (member == MEMBER_DURATION)
        event->duration = time_within(scanner, microseconds(value), 0, MAX_DURATION);
    else if (member == MEMBER_ARGS)
        event->args = value;
    else if (member == MEMBER_ID)
        event->id = json_unquote(value);
    else
        return false;
    return true;
}

static bool is_standard_key_next(struct json_cursor cursor)
{
    if (!json_enter(&cursor, ',') || !json_enter(&cursor, '"'))
        return false;
    struct text rest = {cursor.at, cursor.end - cursor.at};
#define OR_STARTS(member, key) || text_starts(rest, key "\":")
    return (false MEMBERS(OR_STARTS)) && !text_starts(rest, "name") && !text_starts(rest, "id");
}

/* PyTorch writes a label as it is, and a label can even be JSON itself. It then ends at the quote
 * that the event's next member follows. */
static struct text guess_name(struct json_cursor *cursor)
{
    if (!json_enter(cursor, '"'))
        return (struct text){0};
    const char *start = cursor->at - 1;
    size_t reach = (size_t)min64(cursor->end - start, LONGEST_GUESSED_NAME);
    while ((cursor->at = memchr(cursor->at, '"', start + reach - cursor->at))) {
        cursor->at++;
        if (is_standard_key_next(*cursor))
            return (struct text){start, cursor->at - start};
    }
    cursor->at = start;
    cursor->status = cursor->final || reach == LONGEST_GUESSED_NAME ? JSON_MALFORMED : JSON_CUT;
    return (struct text){0};
}

static void scan_members(struct event_scanner *scanner, struct json_cursor *cursor, bool guesses)
{
    start_event(scanner);
    scanner->name_was_guessed = guesses;
    json_enter(cursor, '{');
    for (struct text key; json_next_key(cursor, &key);) {
        struct text value =
            guesses && text_is(key, "name") ? guess_name(cursor) : json_value(cursor);
        scanner->args_are_broken = cursor->status != JSON_OK && text_is(key, "args");
#define IF_NAMED(member, name) text_is(key, name) ? (member):
        if (!set_member(scanner, MEMBERS(IF_NAMED) MEMBER_COUNT, value, json_microseconds))
            add_extra(scanner, key, value);
        scanner->has_members = true;
    }
}

/* A label with "} in it seems to end its event, but what follows cannot follow one. */
static bool ended_too_soon(const struct event_scanner *scanner, struct json_cursor *cursor)
{
    struct json_cursor ahead = *cursor;
    if (cursor->status != JSON_OK || scanner->event.process.bytes)
        return false;
    char next = json_peek(&ahead);
    if (ahead.status == JSON_CUT && !cursor->final)
        cursor->status = JSON_CUT;
    return next && !strchr(",]{", next);
}

static bool scan_by_reference(struct event_scanner *scanner, struct json_cursor *cursor)
{
    if (!json_next_element(cursor))
        return false;
    struct json_cursor start = *cursor;
    scan_members(scanner, cursor, false);
    if (ended_too_soon(scanner, cursor) ||
        (cursor->status == JSON_MALFORMED && !scanner->args_are_broken)) {
        *cursor = start;
        scan_members(scanner, cursor, true);
    }
    return true;
}

/* Returns the place of the brace that closes the one at `place`, or `valid_length`. */
static size_t close_nested(const struct json_index *index, size_t place)
{
    for (int depth = 1; depth;) {
        place = json_index_next(index->braces, place + 1);
        if (place == index->valid_length)
            break;
        if (index->text[place] == '}') {
            depth--;
            continue;
        }
        const char *before = index->text + place - 1;
        while (*before <= ' ')
            before--;
        if (*before != ':' || ++depth > DEEPEST_OBJECT)
            return index->valid_length;
    }
    return place;
}

/* Whether that key, with its quotes, comes just before the colon. The padding makes it a word. */
#define IS_KEY(before_colon, key)                                                                  \
    ((before_colon) >> (64 - 8 * (sizeof(key) + 1)) == load_word("\"" key "\"\0\0\0\0"))

ALWAYS_INLINE void take_member(struct event_scanner *scanner, const char *colon, struct text value)
{
    uint64_t before = load_word(colon - 8);
#define TRY(member, name)                                                                          \
    if (IS_KEY(before, name) && set_member(scanner, member, value, validated_microseconds))        \
        return;
    MEMBERS(TRY)
    const char *key = colon - 1;
    while (key[-1] != '"')
        key--;
    add_extra(scanner, (struct text){key, colon - 1 - key}, value);
}

/* Scans the first object from `place` on. Returns its end, or NULL if the index has not validated
 * all of it. */
ALWAYS_INLINE const char *scan_by_index(struct event_scanner *scanner, size_t place)
{
    const struct json_index *index = &scanner->index;
    const char *text = index->text;
    struct bit_walk marks = bit_walk_from(index->marks, place);
    size_t valid_length = index->valid_length, mark = bit_walk_next(&marks);
    if (mark == valid_length || text[mark] != '{')
        return NULL;
    start_event(scanner);
    bool is_flat = true;
    while ((mark = bit_walk_next(&marks)) < valid_length && text[mark] == ':') {
        size_t colon = mark, start = json_index_value(index, colon);
        if (start >= valid_length)
            return NULL;
        size_t end = json_index_next(index->ends, start + 1);
        if (text[start] == '{') {
            mark = json_index_next(index->braces, start + 1);
            is_flat &= text[mark] == '}';
            mark = is_flat ? mark : close_nested(index, start);
            end = mark + 1;
            marks = bit_walk_from(index->marks, end);
        }
        if (end >= valid_length)
            return NULL;
        take_member(scanner, text + colon, (struct text){text + start, end - start});
        scanner->has_members = true;
    }
    if (mark == valid_length || text[mark] != '}')
        return NULL;
    scanner->event.index = index;
    scanner->event.args_are_flat = is_flat && text_starts(scanner->event.args, "{");
    return text + mark + 1;
}

static bool rebuild_index(struct event_scanner *scanner, struct json_cursor ahead)
{
    if (!json_next_element(&ahead) || *ahead.at != '{')
        return false;
    scanner->indexer(&scanner->index, (struct text){ahead.at, ahead.end - ahead.at});
    return true;
}

static bool is_whole(const struct event_scanner *scanner, struct json_cursor after)
{
    after.at = scanner->resume;
    return !ended_too_soon(scanner, &after) && after.status == JSON_OK;
}

bool event_scanner_next(struct event_scanner *scanner, struct json_cursor *cursor)
{
    for (bool is_fresh = cursor->at != scanner->resume; scanner->indexer; is_fresh = true) {
        if (is_fresh && !rebuild_index(scanner, *cursor))
            break;
        scanner->resume = scan_by_index(scanner, is_fresh ? 0 : cursor->at - scanner->index.text);
        if (scanner->resume && (scanner->event.process.bytes || is_whole(scanner, *cursor))) {
            cursor->at = scanner->resume;
            return true;
        }
        if (is_fresh)
            break;
    }
    scanner->resume = NULL;
    return scan_by_reference(scanner, cursor);
}
