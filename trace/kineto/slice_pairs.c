#include "trace/kineto/slice_pairs.h"

#include "base/input.h"

#define DEEPEST_SEARCH 256

static open_slice_vec *track_of(struct slice_pairs *pairs, const struct trace_event *event)
{
    uint64_t key = event_track_key(event);
    size_t track = names_intern(&pairs->tracks, (struct text){(const char *)&key, sizeof key});
    if (track >= pairs->open.count)
        VEC_PUSH(pairs->open, (open_slice_vec){0});
    return &pairs->open.items[track];
}

void slice_pairs_begin(struct slice_pairs *pairs, const struct trace_event *begin, struct text json)
{
    char *copy = xcalloc(json.length + 2 * INPUT_MARGIN, 1);
    memcpy(copy + INPUT_MARGIN, json.bytes, json.length);
    open_slice_vec *open = track_of(pairs, begin);
    VEC_PUSH(*open, (struct open_slice){copy, json.length, text_hash(begin->name, 0)});
    pairs->open_count++;
    pairs->open_bytes += json.length + 2 * INPUT_MARGIN;
}

static struct trace_event *take_out(struct slice_pairs *pairs, open_slice_vec *open, size_t index)
{
    struct open_slice slice = open->items[index];
    memmove(open->items + index, open->items + index + 1, (--open->count - index) * sizeof slice);
    pairs->open_count--;
    pairs->open_bytes -= slice.length + 2 * INPUT_MARGIN;
    free(pairs->json);
    pairs->json = slice.json;
    if (!pairs->scanner)
        pairs->scanner = xcalloc(1, sizeof *pairs->scanner);
    struct json_cursor cursor =
        json_cursor_of((struct text){slice.json + INPUT_MARGIN, slice.length});
    event_scanner_next(pairs->scanner, &cursor);
    return &pairs->scanner->event;
}

static bool has_members(struct text args)
{
    struct json_cursor cursor = json_cursor_of(args);
    struct text key;
    return json_enter(&cursor, '{') && json_next_key(&cursor, &key);
}

/* Of equal keys, the begin's are kept. */
static struct text join_args(byte_vec *out, struct text first, struct text second)
{
    struct json_cursor cursor = json_cursor_of(second);
    size_t searched = 0;
    out->count = 0;
    bytes_add(out,
              has_members(first) ? (struct text){first.bytes, first.length - 1} : text_of("{"));
    json_enter(&cursor, '{');
    for (struct text key; json_next_key(&cursor, &key);) {
        struct text value = json_value(&cursor);
        char *name = xstrndup(key.bytes, key.length);
        bool is_new = searched++ >= DEEPEST_SEARCH || !json_member(first, name).bytes;
        free(name);
        if (!is_new)
            continue;
        bytes_add(out, text_of(out->count > 1 ? ",\"" : "\""));
        bytes_add(out, key);
        bytes_add(out, text_of("\":"));
        bytes_add(out, value);
    }
    VEC_PUSH(*out, '}');
    return text_in(out);
}

struct trace_event *slice_pairs_end(struct slice_pairs *pairs, const struct trace_event *end)
{
    open_slice_vec *open = track_of(pairs, end);
    if (open->count == 0)
        return NULL;
    /* Slices that overlap in part are told apart by their names, where the ends have any. */
    size_t depth = 1, deepest = (size_t)min64((int64_t)open->count, DEEPEST_SEARCH);
    uint64_t name_hash = text_hash(end->name, 0);
    while (end->name.length && depth <= deepest &&
           open->items[open->count - depth].name_hash != name_hash)
        depth++;
    struct trace_event *slice = take_out(pairs, open, open->count - (depth <= deepest ? depth : 1));
    slice->phase = 'X';
    slice->duration = end->start - slice->start;
    if (has_members(end->args))
        slice->args = join_args(&pairs->args, slice->args, end->args);
    return slice;
}

struct trace_event *slice_pairs_next_unended(struct slice_pairs *pairs)
{
    for (; pairs->open.count; pairs->open.count--) {
        open_slice_vec *open = &VEC_LAST(pairs->open);
        if (open->count)
            return take_out(pairs, open, open->count - 1);
        VEC_FREE(*open);
    }
    return NULL;
}

void slice_pairs_free(struct slice_pairs *pairs)
{
    VEC_EACH (open, pairs->open) {
        VEC_EACH (slice, *open)
            free(slice->json);
        free(open->items);
    }
    VEC_FREE(pairs->open);
    VEC_FREE(pairs->args);
    names_free(&pairs->tracks);
    free(pairs->scanner);
    free(pairs->json);
}
