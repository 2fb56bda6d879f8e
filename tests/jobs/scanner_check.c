/* Holds each vectorised scanner to the portable one, on random lists of events, sound and damaged.
 * It needs no library, so that it can be built for another processor.
 *
 *     scanner_check SEED ROUNDS      prints, for each: its name, the events, those that it
 *                                    indexed, and those that it knew by their shape
 */
#include <stdio.h>

#include "base/input.h"
#include "trace/arguments.h"
#include "trace/kineto/event_scanner.h"

static uint64_t state;

static size_t pick(size_t count)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % count;
}

#define ANY(...)                                                                                   \
    ((const char *const[]){__VA_ARGS__})[pick(COUNT_OF(((const char *const[]){__VA_ARGS__})))]

static void add(byte_vec *out, const char *text)
{
    bytes_add(out, text_of(text));
}

static void add_run(byte_vec *out, const char *alphabet, size_t length)
{
    while (length--)
        VEC_PUSH(*out, alphabet[pick(strlen(alphabet))]);
}

static void add_token(byte_vec *out, const char *token)
{
    add(out, token);
    add_run(out, "  \n\r\t", pick(3) ? pick(2) : pick(300) ? pick(8) : pick(200));
}

static void add_string(byte_vec *out)
{
    add(out, "\"");
    add_run(out, "abX019 :,{}[]-.", pick(30) ? pick(12) : pick(300));
    add_token(out,
              pick(100) ? "\"" : ANY("\\\"\"", "\\\\\"", "\xc3\xa9\"", "\" x\"", "\n\"", "\\\""));
}

static void add_number(byte_vec *out)
{
    add(out, pick(10) ? "" : "-");
    add(out, ANY("1", "7", "9", "17", "89"));
    add_run(out, "0123456789", pick(4) ? pick(9) : pick(20));
    if (pick(2)) {
        add(out, ".");
        add_run(out, "0123456789", pick(3) ? 3 : 1 + pick(6));
    }
    add_token(out, pick(100) ? "" : ANY("e3", "E-2", ".", "-", ".5.5"));
}

static void add_value(byte_vec *out, int depth, bool in_array);

static void add_object(byte_vec *out, int depth)
{
    size_t left = pick(depth ? 5 : pick(50) ? 10 : 40);
    add_token(out, "{");
    if (!depth && left && pick(2)) {
        add(out, "\"ph\":\"X\",\"pid\":12,\"ts\":");
        add_number(out);
        add_token(out, ",");
    }
    while (left--) {
        if (depth || !pick(6)) {
            add(out, "\"");
            add_run(out, "abdipst ", pick(100) ? pick(6) : pick(150));
            add(out, "\"");
        } else {
            add(out, ANY("\"ph\"", "\"name\"", "\"cat\"", "\"pid\"", "\"tid\"", "\"ts\"", "\"dur\"",
                         "\"args\"", "\"id\""));
        }
        add_token(out, pick(200) ? ":" : " :");
        add_value(out, depth + 1, false);
        add_token(out, left ? "," : "");
    }
    add_token(out, "}");
}

static void add_value(byte_vec *out, int depth, bool in_array)
{
    size_t kind = pick(depth < 6 ? 12 : 9);
    if (kind < 4) {
        add_string(out);
    } else if (kind < 8) {
        add_number(out);
    } else if (kind == 8) {
        add_token(out, pick(10) ? ANY("0", "-0", "0.000", "true", "false", "null")
                                : ANY("01", "-01", "nan", "-inf", "-", ".5", "truex", "1null",
                                      "nul", "+1"));
    } else if (kind == 9 && (!in_array || !pick(10))) {
        add_object(out, depth);
    } else {
        add_token(out, "[");
        for (size_t left = pick(4); left--;) {
            add_value(out, depth + 1, true);
            add_token(out, left ? "," : "");
        }
        add_token(out, "]");
    }
}

/* Now and then one is no digit, or a 0 that a number must not start with. */
static void repeat_with_other_digits(byte_vec *text, size_t start)
{
    size_t length = text->count - start, one_in = 1 + pick(40);
    for (size_t copies = pick(16); copies--;) {
        for (size_t i = 0; i < length; i++) {
            char byte = text->items[start + i];
            if (byte >= '0' && byte <= '9' && !pick(one_in))
                byte = pick(50) ? (char)('0' + pick(10)) : "/:.\xb0\xb1"[pick(5)];
            VEC_PUSH(*text, byte);
        }
    }
}

static void damage(byte_vec *text)
{
    static const char bytes[] = "\"\"{}[]{}[]::,, \\0.-te\x01\x80";
    size_t at = pick(text->count);
    if (pick(3))
        text->items[at] = bytes[pick(sizeof bytes)];
    else
        memmove(text->items + at, text->items + at + 1, --text->count - at);
}

static bool same_place(struct text a, struct text b)
{
    return a.bytes == b.bytes && a.length == b.length;
}

/* What the index vouches for needs no repair, and compacts to the same bytes. */
static bool same_output(const struct json_index *index, struct text value)
{
    byte_vec expected = {0};
    char *copy = xmalloc(value.length + 64);
    bool same = !index || !value.bytes ||
                (json_write_value(&expected, value) == 0 &&
                 text_equals(text_in(&expected),
                             (struct text){copy, json_index_compact(index, value, copy) - copy}));
    free(copy);
    VEC_FREE(expected);
    return same;
}

static bool same_arguments(const struct trace_event *a, const struct trace_event *b)
{
    struct member_walk walks[] = {walk_arguments(a), walk_arguments(b)};
    for (;;) {
        struct text keys[2] = {0}, values[2] = {0};
        bool more = member_walk_next(&walks[0], &keys[0], &values[0]);
        if (more != member_walk_next(&walks[1], &keys[1], &values[1]))
            return false;
        if (!more || !same_place(keys[0], keys[1]) || !same_place(values[0], values[1]))
            return !more;
    }
}

static bool same_event(const struct event_scanner *ours, const struct event_scanner *reference)
{
    const struct trace_event *a = &ours->event, *b = &reference->event;
    bool same = a->phase == b->phase && a->start == b->start && a->duration == b->duration &&
                same_place(a->name, b->name) && same_place(a->category, b->category) &&
                same_place(a->process, b->process) && same_place(a->thread, b->thread) &&
                same_place(a->id, b->id) && same_place(a->args, b->args) &&
                event_track_key(a) == event_track_key(b) && a->extra_count == b->extra_count &&
                ours->bad_time == reference->bad_time &&
                ours->has_members == reference->has_members &&
                ours->too_many_members == reference->too_many_members;
    for (size_t i = 0; same && i < a->extra_count; i++)
        same = same_place(a->extras[i].key, b->extras[i].key) &&
               same_place(a->extras[i].value, b->extras[i].value);
    return same && same_output(a->index, a->args) && same_arguments(a, b);
}

struct score {
    size_t events, indexed, shaped;
};

/* A memo must be shared only by events with the same name and track. */
static bool fits_memo(const struct event_scanner *ours)
{
    const struct trace_event *event = &ours->event;
    uint64_t *memo = ours->memo;
    uint64_t hash = text_hash(event->name, text_hash(event->category, event_track_key(event))) | 1;
    if (memo && !*memo)
        *memo = hash;
    return !memo || *memo == hash;
}

static bool agrees(struct event_scanner *ours, struct json_cursor cursor, struct score *score)
{
    static struct event_scanner reference;
    ours->resume = NULL;
    while (cursor.at && cursor.at < cursor.end) {
        struct json_cursor start = cursor, expected = cursor;
        bool more = event_scanner_next(ours, &cursor);
        if (more != event_scanner_next(&reference, &expected) || cursor.status != expected.status ||
            cursor.at != expected.at)
            return false;
        if (!more || cursor.status != JSON_OK) {
            cursor.at = memchr(start.at + 1, '{', cursor.end - start.at - 1);
            cursor.status = JSON_OK;
            continue;
        }
        json_next_element(&start);
        if (!same_event(ours, &reference) || !fits_memo(ours) ||
            !same_output(ours->event.index, (struct text){start.at, cursor.at - start.at}))
            return false;
        score->events++;
        score->indexed += ours->event.index != NULL;
        score->shaped += ours->memo != NULL;
    }
    return true;
}

static bool check_round(struct event_scanner *ours, struct score *score)
{
    byte_vec list = {0}, padded = {0};
    for (size_t left = 1 + pick(pick(10) ? 20 : 300); left--;) {
        size_t start = list.count;
        add_object(&list, 0);
        add_token(&list, left ? "," : "]");
        if (left && !pick(4))
            repeat_with_other_digits(&list, start);
    }
    for (size_t left = pick(2) * list.count / 300; left--;)
        damage(&list);
    list.count -= pick(2) * pick(list.count);
    /* The margins may hold anything, and ASan guards what lies beyond them. */
    VEC_RESERVE(padded, list.count + 2 * INPUT_MARGIN);
    add_run(&padded, "\"{}[]:, 1e", INPUT_MARGIN);
    bytes_add(&padded, text_in(&list));
    add_run(&padded, "\"{}[]:, 1e", INPUT_MARGIN);
    const char *start = padded.items + INPUT_MARGIN;
    bool agreed =
        agrees(ours, (struct json_cursor){start, start + list.count, pick(2), JSON_OK}, score);
    if (!agreed)
        fwrite(list.items, 1, list.count, stderr);
    VEC_FREE(list);
    VEC_FREE(padded);
    return agreed;
}

int main(int argc, char **argv)
{
    for (const struct json_kernel *kernel = json_kernels(); argc == 3 && kernel->run; kernel++) {
        struct score score = {0};
        struct event_scanner ours = {.kernel = kernel};
        state = text_to_int(text_of(argv[1]));
        for (int64_t round = text_to_int(text_of(argv[2])); round > 0; round--)
            if (!check_round(&ours, &score))
                return fprintf(stderr, "\n%s differs from the reference on that\n", kernel->name) >
                       0;
        printf("%s %zu %zu %zu\n", kernel->name, score.events, score.indexed, score.shaped);
        event_scanner_free(&ours);
    }
    return argc == 3 ? 0 : 2;
}
