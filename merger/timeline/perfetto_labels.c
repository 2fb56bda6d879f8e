#include "merger/timeline/perfetto_labels.h"

#include <math.h>

#include "merger/timeline/perfetto_fields.h"
#include "merger/timeline/protobuf.h"
#include "trace/arguments.h"

#define MAX_NUMBER_LENGTH 40

/* Some texts never repeat, such as the names of steps. Beyond these limits for each kind, new ones
 * are written out wherever they are used. */
#define MAX_INTERNED 30000
#define MAX_INTERNED_BYTES (2 << 20)

static const struct {
    unsigned by_id, by_text, definition;
} fields[] = {
    [LABEL_CATEGORY] = {EVENT_CATEGORY, EVENT_CATEGORY_TEXT, INTERNED_CATEGORIES},
    [LABEL_NAME] = {EVENT_NAME, EVENT_NAME_TEXT, INTERNED_NAMES},
    [LABEL_KEY] = {ANNOTATION_NAME, ANNOTATION_NAME_TEXT, INTERNED_KEYS},
    [LABEL_STRING] = {ANNOTATION_STRING, ANNOTATION_STRING_TEXT, INTERNED_STRINGS},
};

/* 0 if it has none. */
static size_t id_of(struct names *texts, struct text contents)
{
    bool is_full = names_count(texts) >= MAX_INTERNED || texts->bytes.count >= MAX_INTERNED_BYTES;
    return (is_full ? names_find(texts, contents) : names_intern(texts, contents)) + 1;
}

/* Most keys and categories are short, and compare as two words. */
ALWAYS_INLINE size_t recent_id_of(struct labels *labels, enum label_kind kind, struct text contents)
{
    if (contents.length < 4 || contents.length > 16)
        return id_of(&labels->texts[kind], contents);
    uint64_t first = 0, last = 0;
    if (contents.length >= 8) {
        first = load_word(contents.bytes);
        last = load_word(contents.bytes + contents.length - 8);
    } else {
        memcpy(&first, contents.bytes, 4);
        memcpy(&last, contents.bytes + contents.length - 4, 4);
    }
    struct recent_label *recent = &labels->recent[kind][hash_mix(first, last) % RECENT_LABELS];
    if (recent->first != first || recent->last != last || recent->length != contents.length)
        *recent = (struct recent_label){first, last, (uint32_t)contents.length,
                                        (uint32_t)id_of(&labels->texts[kind], contents)};
    return recent->id;
}

ALWAYS_INLINE void add_label(struct labels *labels, byte_vec *out, enum label_kind kind,
                             struct text contents)
{
    size_t id = recent_id_of(labels, kind, contents);
    if (id)
        proto_int(out, fields[kind].by_id, id);
    else
        label_write_text(out, fields[kind].by_text, contents);
}

double label_number(struct text value)
{
    char digits[MAX_NUMBER_LENGTH + 1] = "", *end;
    if (value.length == 0 || value.length > MAX_NUMBER_LENGTH)
        return NAN;
    double number = strtod(memcpy(digits, value.bytes, value.length), &end);
    return *end || !isfinite(number) ? NAN : number;
}

/* Lists, objects and integers beyond 63 bits stay text, which is exact and repeats well. */
static void add_value(struct labels *labels, byte_vec *out, struct text value)
{
    int64_t whole = text_to_int(value);
    bool may_be_real = whole == UNKNOWN && !text_starts(value, "\"") && !text_starts(value, "[") &&
                       (text_has(value, ".") || text_has(value, "e"));
    double real = may_be_real ? label_number(value) : NAN;
    if (whole != UNKNOWN)
        proto_int(out, ANNOTATION_INT, whole);
    else if (!isnan(real))
        proto_double(out, ANNOTATION_DOUBLE, real);
    else if (text_is(value, "true") || text_is(value, "false"))
        proto_int(out, ANNOTATION_BOOL, text_is(value, "true"));
    else
        add_label(labels, out, LABEL_STRING, json_unquote(value));
}

static void add_annotation(struct labels *labels, byte_vec *out, struct text key, struct text value)
{
    size_t annotation = proto_open(out, EVENT_ANNOTATION);
    add_label(labels, out, LABEL_KEY, key);
    add_value(labels, out, value);
    proto_close(out, annotation);
}

void labels_describe(struct labels *labels, byte_vec *out, const struct trace_event *event)
{
    if (event->category.length)
        add_label(labels, out, LABEL_CATEGORY, event->category);
    add_label(labels, out, LABEL_NAME, event->name);
    if (event->args.length && !text_starts(event->args, "{"))
        add_annotation(labels, out, text_of("args"), event->args);
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);)
        add_annotation(labels, out, key, value);
}

void label_write_text(byte_vec *out, unsigned field, struct text contents)
{
    char *plain = json_unescape(contents);
    proto_bytes(out, field, text_of(plain));
    free(plain);
}

void labels_define(const struct labels *labels, byte_vec *out)
{
    for (enum label_kind kind = 0; kind < LABEL_KIND_COUNT; kind++) {
        for (size_t i = 0; i < names_count(&labels->texts[kind]); i++) {
            size_t entry = proto_open(out, fields[kind].definition);
            proto_int(out, INTERNED_ID, i + 1);
            label_write_text(out, INTERNED_TEXT, names_get(&labels->texts[kind], i));
            proto_close(out, entry);
        }
    }
}

void labels_free(struct labels *labels)
{
    for (enum label_kind kind = 0; kind < LABEL_KIND_COUNT; kind++)
        names_free(&labels->texts[kind]);
}
