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
    event->track_key = event->track = event->extra_count = 0;
    event->log_size = 0;
    event->name_memo = NULL;
    event->index = NULL;
    scanner->memo = NULL;
    scanner->start_text = scanner->duration_text = (struct text){0};
    scanner->time_count = 0;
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

/* Nearly all times are whole, or have up to three decimals. */
struct plain_time {
    uint16_t point; /* where the whole digits end, from some start */
    uint8_t digits; /* 0 if it is not of that form */
    uint8_t decimals;
};

/* For a value that an index has validated. */
ALWAYS_INLINE struct plain_time plain_time_of(struct text value)
{
    const char *end = value.bytes + value.length;
    size_t decimals = value.length > 4 && end[-4] == '.'   ? 3
                      : value.length > 3 && end[-3] == '.' ? 2
                                                           : value.length > 2 && end[-2] == '.';
    size_t whole = value.length - decimals - (decimals > 0);
    const char *point = value.bytes + whole;
    if (whole > 16 || *value.bytes < '0' || *value.bytes > '9' ||
        others_before(point, whole < 8 ? whole : 8) ||
        (whole > 8 && others_before(point - 8, whole - 8)))
        return (struct plain_time){0};
    return (struct plain_time){(uint16_t)whole, (uint8_t)whole, (uint8_t)decimals};
}

/* As json_microseconds. */
ALWAYS_INLINE int64_t plain_microseconds(const char *start, struct plain_time form)
{
    const char *point = start + form.point;
    uint64_t time = form.digits > 8 ? digits_before(point - 8, form.digits - 8) * 100000000 +
                                          digits_before(point, 8)
                                    : digits_before(point, form.digits);
    time *= 1000;
    if (form.decimals) {
        uint64_t fraction = load_word(point + 1) & 0x0f0f0f >> 8 * (3 - form.decimals);
        time += (fraction & 0xff) * 100 + (fraction >> 8 & 0xff) * 10 + (fraction >> 16);
    }
    return time <= INT64_MAX ? (int64_t)time : UNKNOWN;
}

ALWAYS_INLINE int64_t validated_microseconds(struct text value)
{
    struct plain_time form = plain_time_of(value);
    return form.digits ? plain_microseconds(value.bytes, form) : json_microseconds(value);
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
    scanner->time_count += member == MEMBER_START || member == MEMBER_DURATION;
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
        event->start = time_within(scanner, microseconds(scanner->start_text = value),
                                   -MAX_DURATION, MAX_TIME);
    else if (member == MEMBER_DURATION)
        event->duration =
            time_within(scanner, microseconds(scanner->duration_text = value), 0, MAX_DURATION);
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

static bool is_whole(const struct event_scanner *scanner, struct json_cursor after)
{
    after.at = scanner->resume;
    return !ended_too_soon(scanner, &after) && after.status == JSON_OK;
}

static bool take_by_index(struct event_scanner *scanner, struct json_cursor *cursor, size_t place)
{
    scanner->resume = scan_by_index(scanner, place);
    if (!scanner->resume || (!scanner->event.process.bytes && !is_whole(scanner, *cursor)))
        return false;
    cursor->at = scanner->resume;
    return true;
}

/* Among known shapes it indexes little more than `guess`, and twice as much each time that it has
 * to go on. */
static bool index_and_take(struct event_scanner *scanner, struct json_cursor *cursor, size_t guess)
{
    const size_t most = 64 * JSON_INDEX_BLOCKS, after_args = 32;
    struct json_index *index = &scanner->index;
    if (cursor->at == scanner->resume &&
        take_by_index(scanner, cursor, (size_t)(cursor->at - index->text)))
        return true;
    struct json_cursor ahead = *cursor;
    if (!json_next_element(&ahead) || *ahead.at != '{')
        return false;
    size_t left = (size_t)min64(ahead.end - ahead.at, most);
    size_t length = guess ? (size_t)max64(guess + after_args, scanner->reach) : most;
    for (;; length = most) {
        length = length < left ? length : left;
        scanner->reach = 2 * length;
        scanner->kernel->run(index, (struct text){ahead.at, length});
        if (take_by_index(scanner, cursor, 0))
            return true;
        if (length == left || index->valid_length < length)
            return false;
    }
}

#define MOST_EXTRAS_IN_SHAPE 2
#define TEXTS(X) X(name) X(category) X(process) X(thread) X(id) X(args)

struct place {
    uint16_t start, length; /* the start is 0 for what is absent */
};

struct __attribute__((may_alias)) event_shape {
    uint64_t memo[EVENT_MEMO_WORDS], track_key;
#define AS_PLACE(text) struct place text;
    TEXTS(AS_PLACE)
    struct plain_time start, duration;
    char phase;
    bool args_are_flat;
    uint8_t extra_count;
    struct place extra_keys[MOST_EXTRAS_IN_SHAPE], extra_values[MOST_EXTRAS_IN_SHAPE];
};

_Static_assert(sizeof(struct event_shape) <= JSON_SHAPE_NOTES, "no room for it");

static struct place place_of(const char *start, struct text text)
{
    return (struct place){(uint16_t)(text.bytes ? text.bytes - start : 0), (uint16_t)text.length};
}

ALWAYS_INLINE struct text text_at(const char *start, struct place place)
{
    return (struct text){place.start ? start + place.start : NULL, place.length};
}

/* False if it is there and not plain. */
static bool place_time(const char *start, struct text value, struct plain_time *form)
{
    if (!value.bytes)
        return true;
    *form = plain_time_of(value);
    form->point += (uint16_t)(value.bytes - start);
    return form->digits;
}

/* For an event that the index has validated. */
static void learn_shape(struct event_scanner *scanner, struct text text, struct json_probe probe)
{
    const struct trace_event *event = &scanner->event;
    struct event_shape shape = {.phase = event->phase,
                                .args_are_flat = event->args_are_flat,
                                .extra_count = (uint8_t)event->extra_count};
    size_t times = (scanner->start_text.bytes != NULL) + (scanner->duration_text.bytes != NULL);
    if (!json_shapes_wants(scanner->shapes, text, probe) || !event->process.bytes ||
        event->phase < 'A' || event->extra_count > MOST_EXTRAS_IN_SHAPE ||
        scanner->time_count > times || !place_time(text.bytes, scanner->start_text, &shape.start) ||
        !place_time(text.bytes, scanner->duration_text, &shape.duration))
        return;
    shape.track_key = event_track_key(event);
#define SET_PLACE(member) shape.member = place_of(text.bytes, event->member);
    TEXTS(SET_PLACE)
    for (size_t i = 0; i < event->extra_count; i++) {
        shape.extra_keys[i] = place_of(text.bytes, event->extras[i].key);
        shape.extra_values[i] = place_of(text.bytes, event->extras[i].value);
    }
    const struct text fixed[] = {event->name, event->category, event->process, event->thread};
    memcpy(json_shapes_add(scanner->shapes, text, probe, &scanner->index, fixed, COUNT_OF(fixed))
               ->notes,
           &shape, sizeof shape);
}

ALWAYS_INLINE void take_by_shape(struct event_scanner *scanner, struct json_cursor *cursor,
                                 struct json_shape *found)
{
    struct event_shape *shape = (struct event_shape *)found->notes;
    struct trace_event *event = &scanner->event;
    const char *start = cursor->at;
    start_event(scanner);
    scanner->has_members = true;
    scanner->memo = shape->memo;
    event->phase = shape->phase;
    event->track_key = shape->track_key;
#define SET_TEXT(member) event->member = text_at(start, shape->member);
    TEXTS(SET_TEXT)
    event->index = &found->index;
    event->args_are_flat = shape->args_are_flat;
    if (shape->start.digits)
        event->start = time_within(scanner, plain_microseconds(start, shape->start), 0, MAX_TIME);
    if (shape->duration.digits)
        event->duration =
            time_within(scanner, plain_microseconds(start, shape->duration), 0, MAX_DURATION);
    event->extra_count = shape->extra_count;
    for (size_t i = 0; i < shape->extra_count; i++) {
        event->extras[i].key = text_at(start, shape->extra_keys[i]);
        event->extras[i].value = text_at(start, shape->extra_values[i]);
    }
    cursor->at += found->length;
    bool is_indexed = start == scanner->resume &&
                      (size_t)(cursor->at - scanner->index.text) < scanner->index.valid_length;
    scanner->resume = is_indexed ? cursor->at : NULL;
    scanner->reach /= 2;
}

static __attribute__((noinline)) bool
scan_unknown(struct event_scanner *scanner, struct json_cursor *cursor, struct json_probe probe)
{
    const char *start = cursor->at;
    if (!index_and_take(scanner, cursor, probe.length)) {
        scanner->resume = NULL;
        return scan_by_reference(scanner, cursor);
    }
    learn_shape(scanner, (struct text){start, (size_t)(cursor->at - start)}, probe);
    return true;
}

bool event_scanner_next(struct event_scanner *scanner, struct json_cursor *cursor)
{
    if (!scanner->shapes) {
        if (!scanner->kernel || !scanner->kernel->run)
            return scan_by_reference(scanner, cursor);
        scanner->shapes = json_shapes_new(scanner->kernel);
        scanner->index = json_index_in(scanner->index_words, JSON_INDEX_BLOCKS + 2);
        scanner->index.text = cursor->at;
    }
    struct text text = {cursor->at, (size_t)(cursor->end - cursor->at)};
    struct json_probe probe =
        text.bytes == scanner->probed ? scanner->probe : scanner->kernel->probe(text);
    struct json_shape *shape = json_shapes_find(scanner->shapes, text, probe);
    if (!shape)
        return scan_unknown(scanner, cursor, probe);
    /* The next event's shape is fetched while this one is used. */
    text = text_after(text, shape->length);
    scanner->probed = text.bytes;
    scanner->probe = scanner->kernel->probe(text);
    json_shapes_prefetch(scanner->shapes, scanner->probe);
    take_by_shape(scanner, cursor, shape);
    return true;
}

void event_scanner_free(struct event_scanner *scanner)
{
    json_shapes_free(scanner->shapes);
    scanner->shapes = NULL;
}
