#include "trace/json/json_shapes.h"

#include "base/numbers.h"
#include "trace/json/bytes16.h"

#define ARENA_SIZE (1400 << 10)
#define FIRST_OFFSET 64

/* An object that is found earns 1, and so does one that is not. */
#define PRICE_OF_SHAPE 16
#define MOST_CREDIT (2048 * PRICE_OF_SHAPE)

struct json_shapes *json_shapes_new(const struct json_kernel *kernel)
{
    struct json_shapes *shapes = xcalloc(1, sizeof *shapes);
    shapes->kernel = kernel;
    shapes->memory = xmalloc(ARENA_SIZE + 64);
    shapes->arena = shapes->memory + -(uintptr_t)shapes->memory % 64;
    shapes->used = FIRST_OFFSET;
    shapes->credit = MOST_CREDIT;
    return shapes;
}

void json_shapes_free(struct json_shapes *shapes)
{
    if (shapes)
        free(shapes->memory);
    free(shapes);
}

bool json_shapes_wants(struct json_shapes *shapes, struct text text, struct json_probe probe)
{
    uint8_t *seen = &shapes->seen[probe.hash / 8 % sizeof shapes->seen];
    uint8_t bit = (uint8_t)(1 << probe.hash % 8);
    bool was_seen = *seen & bit;
    *seen |= bit;
    shapes->credit = min64(shapes->credit + 1, MOST_CREDIT);
    return was_seen && shapes->credit >= PRICE_OF_SHAPE && probe.length &&
           probe.length <= text.length && text.length <= JSON_LONGEST_SHAPE;
}

static struct json_shape *allocate(struct json_shapes *shapes, size_t size)
{
    size = (size + 63) / 64 * 64;
    if (shapes->used + size > ARENA_SIZE) {
        memset(shapes->buckets, 0, sizeof shapes->buckets);
        memset(shapes->seen, 0, sizeof shapes->seen);
        shapes->used = FIRST_OFFSET;
    }
    shapes->used += size;
    return (struct json_shape *)(shapes->arena + shapes->used - size);
}

/* Which of the 16 bytes from `at` on lie in `part`. */
static bytes16 lie_in(const char *at, struct text part)
{
    const bytes16 places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (!part.length || part.bytes >= at + 16 || part.bytes + part.length <= at)
        return (bytes16){0};
    return (places >= (signed char)max64(part.bytes - at, 0)) &
           (places < (signed char)min64(part.bytes + part.length - at, 16));
}

/* A number of several digits does not start with 0. Past the end, anything fits. */
static void make_pattern(struct json_ranges *pattern, struct text text, const struct text *fixed,
                         size_t fixed_count)
{
    for (size_t i = 0; i < (text.length + 63) / 64 * 64; i += sizeof(bytes16)) {
        const char *at = text.bytes + i;
        bytes16 before = bytes_at(at - 1), bytes = bytes_at(at), vary = are_digits(bytes);
        for (size_t part = 0; part < fixed_count; part++)
            vary &= ~lie_in(at, fixed[part]);
        bytes16 leads =
            (bytes != '0') & ~are_digits(before) & (before != '.') & are_digits(bytes_at(at + 1));
        bytes16 inside = lie_in(at, text), first_digit = '0' - leads;
        bytes16 least = ((bytes & ~vary) | (first_digit & vary)) & inside;
        bytes16 offsets = -least ^ INT8_MIN;
        bytes16 limits = ((('9' - first_digit) & vary) | ~inside) ^ INT8_MIN;
        memcpy(pattern[i / 64].offsets + i % 64, &offsets, sizeof offsets);
        memcpy(pattern[i / 64].limits + i % 64, &limits, sizeof limits);
    }
}

static size_t words_for(size_t length)
{
    return length / 64 + 2;
}

struct json_shape *json_shapes_add(struct json_shapes *shapes, struct text text,
                                   struct json_probe probe, const struct json_index *index,
                                   const struct text *fixed, size_t fixed_count)
{
    const char *object = memchr(text.bytes, '{', text.length);
    size_t lead = (size_t)(object - text.bytes), words = words_for(text.length - lead);
    size_t before_index =
        sizeof(struct json_shape) + (text.length + 63) / 64 * sizeof(struct json_ranges);
    struct json_shape *shape =
        allocate(shapes, before_index + JSON_INDEX_SETS * words * sizeof(uint64_t));
    uint32_t *bucket = json_shapes_bucket(shapes, probe);
    *shape = (struct json_shape){
        probe.hash, *bucket, (uint32_t)text.length, (uint32_t)lead,
        .index = json_index_in((uint64_t *)((char *)shape + before_index), words)};
    *bucket = (uint32_t)((char *)shape - shapes->arena);
    json_index_copy(&shape->index, index, (struct text){object, text.length - lead});
    make_pattern(shape->pattern, text, fixed, fixed_count);
    shapes->credit -= PRICE_OF_SHAPE;
    return shape;
}
