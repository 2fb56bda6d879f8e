#include "trace/kineto/stream_damage.h"

#include "base/numbers.h"
#include "trace/event.h"
#include "trace/json/json.h"

#define LOOK_AHEAD 64
#define SKIP_BLOCK 4096

static bool opens_with_phase(struct input *input)
{
    input_need(input, LOOK_AHEAD);
    struct json_cursor cursor = {input->at + 1, input->end, true, JSON_OK};
    return json_peek(&cursor) == '"' &&
           text_starts((struct text){cursor.at, cursor.end - cursor.at}, "\"ph\"");
}

static bool is_visible(char byte)
{
    return byte == 0 || (unsigned char)byte > ' ';
}

/* In a block where no event can begin and no list can end, only the last two visible bytes matter.
 * Moves up to them, and returns by how much. */
static size_t skip_plain_block(struct input *input)
{
    size_t length = min64(input->end - input->at, SKIP_BLOCK);
    if (memchr(input->at, '{', length) || memchr(input->at, ']', length))
        return 0;
    for (int visible = 0; length && visible < 2;)
        visible += is_visible(input->at[--length]);
    input->at += length;
    return length;
}

bool stream_damage_skip(struct stream_damage *damage, struct input *input, size_t harmless)
{
    size_t skipped = 0, next_stretch = 0;
    bool has_left = false, found = false; /* the damaged event's own brace does not count */
    for (char last = 0, before_last = 0; input_need(input, 1); input->at++, skipped++) {
        if (has_left && skipped >= next_stretch) {
            next_stretch = skipped + SKIP_BLOCK;
            skipped += skip_plain_block(input);
        }
        char byte = *input->at;
        found = byte == '{' && has_left
                    ? (before_last == '}' && last == ',') || (before_last == ':' && last == '[') ||
                          opens_with_phase(input)
                    : byte == ']' && last == '}';
        if (found)
            break;
        if (is_visible(byte)) {
            has_left |= byte != ',';
            before_last = last;
            last = byte;
        }
    }
    damage->unreadable_bytes += skipped > harmless ? skipped - harmless : 0;
    return found;
}

void stream_damage_sum_up(const struct stream_damage *damage, const struct input *input,
                          struct losses *losses)
{
    losses->has_gaps = damage->breaks_off || damage->lacks_bracket || damage->unreadable ||
                       damage->without_args || input->fault[0] || input->broken_members;
    losses->fails_checksum = input->is_corrupt;
    losses->unreadable_share = (double)damage->unreadable_bytes / (double)(input->inflated + 1);
}

static void warn_of_events(const struct stream_damage *damage, const char *path,
                           string_vec *warnings)
{
    const struct {
        size_t count;
        const char *before, *noun, *after;
    } kinds[] = {{damage->repaired, "repaired", "place", " where the text was not valid JSON"},
                 {damage->without_args, "left out the arguments of", "event",
                  ", which are broken or nested over 64 deep"},
                 {damage->badly_timed,
                  "ignored a timestamp of 0, or an impossible time or duration, in", "event", ""},
                 {damage->unpaired, "found no partner for", "begin or end event", ""},
                 {damage->with_too_many_members, "kept only the first 16 non-standard members of",
                  "event", ""}};
    _Static_assert(JSON_MAX_DEPTH == 64 && EVENT_MAX_EXTRAS == 16, "as the sentences say");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].count)
            WARN(warnings, "%s: %s %zu %s%s%s.", path, kinds[i].before, kinds[i].count,
                 kinds[i].noun, plural(kinds[i].count), kinds[i].after);
}

void stream_damage_warn(const struct stream_damage *damage, const struct input *input,
                        const char *path, size_t events, string_vec *warnings)
{
    if (damage->breaks_off || input->fault[0])
        WARN(warnings, "%s: %s; the %zu events before that were read.", path,
             input->fault[0] ? input->fault : "the JSON breaks off", events);
    else if (damage->lacks_bracket)
        WARN(warnings, "%s: the list of events has no closing bracket, so it may be cut short.",
             path);
    if (input->broken_members)
        WARN(warnings, "%s: the gzip data is corrupt in %zu place%s; read on from the next member.",
             path, input->broken_members, plural(input->broken_members));
    if (damage->has_trailer)
        WARN(warnings, "%s: what follows the end of the trace was not read.", path);
    if (damage->unreadable)
        WARN(warnings, "%s: skipped %zu unreadable part%s%s%s.", path, damage->unreadable,
             plural(damage->unreadable), damage->unreadable_bytes ? ", of " : "",
             damage->unreadable_bytes ? format_bytes((int64_t)damage->unreadable_bytes).text : "");
    warn_of_events(damage, path, warnings);
}
