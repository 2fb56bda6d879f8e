#include "trace/json/json_shapes.h"

#include "base/numbers.h"

#define ARENA_SIZE (1 << 20)
#define FIRST_OFFSET 64

/* An object that is found earns 1, and so does one that is not. */
#define PRICE_OF_SHAPE 16
#define MOST_CREDIT (2048 * PRICE_OF_SHAPE)

struct json_shapes *json_shapes_new(const struct json_kernel *kernel, size_t note_size)
{
    struct json_shapes *shapes = xcalloc(1, sizeof *shapes);
    shapes->kernel = kernel;
    shapes->note_size = note_size;
    shapes->arena = xmalloc(ARENA_SIZE);
    shapes->used = FIRST_OFFSET;
    shapes->credit = MOST_CREDIT;
    return shapes;
}

void json_shapes_free(struct json_shapes *shapes)
{
    if (shapes)
        free(shapes->arena);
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
           probe.length <= text.length && text.length >= 64 && text.length <= JSON_LONGEST_SHAPE;
}

static struct json_shape *allocate(struct json_shapes *shapes, size_t size)
{
    if (shapes->used + size > ARENA_SIZE) {
        memset(shapes->buckets, 0, sizeof shapes->buckets);
        memset(shapes->seen, 0, sizeof shapes->seen);
        shapes->used = FIRST_OFFSET;
    }
    shapes->used += size;
    return memset(shapes->arena + shapes->used - size, 0, size);
}

typedef signed char bytes16 __attribute__((vector_size(16)));

static bytes16 bytes_at(const char *at)
{
    bytes16 bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static bytes16 are_digits(bytes16 bytes)
{
    return (bytes >= '0') & (bytes <= '9');
}

/* A number of several digits does not start with 0. It writes a multiple of 16 bytes. */
static void make_pattern(char *pattern, struct text text)
{
    for (size_t i = 0; i < text.length; i += sizeof(bytes16)) {
        const char *at = text.bytes + i;
        bytes16 before = bytes_at(at - 1), bytes = bytes_at(at), digits = are_digits(bytes);
        bytes16 leads =
            (bytes != '0') & ~are_digits(before) & (before != '.') & are_digits(bytes_at(at + 1));
        bytes = (bytes & ~digits) | (digits & ((signed char)(0x80 | '0') | (leads & 1)));
        memcpy(pattern + i, &bytes, sizeof bytes);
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
        sizeof(struct json_shape) + shapes->note_size + (text.length + 15) / 16 * 16;
    struct json_shape *shape =
        allocate(shapes, before_index + JSON_INDEX_SETS * words * sizeof(uint64_t));
    uint32_t *bucket = json_shapes_bucket(shapes, probe);
    *shape = (struct json_shape){probe.hash, *bucket, (uint32_t)text.length, (uint32_t)lead,
                                 json_index_in((uint64_t *)((char *)shape + before_index), words)};
    *bucket = (uint32_t)((char *)shape - shapes->arena);
    json_index_copy(&shape->index, index, (struct text){object, text.length - lead});
    char *pattern = shape->notes + shapes->note_size;
    make_pattern(pattern, text);
    for (size_t i = 0; i < fixed_count; i++)
        if (fixed[i].length)
            memcpy(pattern + (fixed[i].bytes - text.bytes), fixed[i].bytes, fixed[i].length);
    shapes->credit -= PRICE_OF_SHAPE;
    return shape;
}
