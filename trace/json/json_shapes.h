/* Most objects in a list differ from an earlier one only in their digits. Such a one is as valid,
 * and has its members in the same places, so that one comparison replaces all the scanning. */
#pragma once

#include "trace/json/json_index.h"

#define JSON_SHAPE_BUCKET_BITS 12
#define JSON_SHAPE_NOTES 120
#define JSON_MOST_ALIKE 8 /* the shapes that are tried for one object */

struct json_shape {
    uint32_t hash, next;   /* the offset of the next in its bucket, or 0 */
    uint32_t length, lead; /* of the pattern, and of its part before the object */
    struct json_index index;
    char notes[JSON_SHAPE_NOTES]; /* the user's */
    _Alignas(64) struct json_ranges pattern[];
};

struct json_shapes {
    const struct json_kernel *kernel;
    char *memory, *arena; /* the second is aligned */
    size_t used;
    int64_t credit; /* what it may still spend on shapes that turn out useless */
    uint32_t buckets[1 << JSON_SHAPE_BUCKET_BITS];
    uint8_t seen[1 << 13]; /* a bit for each hash */
};

struct json_shapes *json_shapes_new(const struct json_kernel *kernel);
void json_shapes_free(struct json_shapes *shapes);

ALWAYS_INLINE uint32_t *json_shapes_bucket(struct json_shapes *shapes, struct json_probe probe)
{
    return &shapes->buckets[probe.hash >> (32 - JSON_SHAPE_BUCKET_BITS)];
}

ALWAYS_INLINE void json_shapes_prefetch(struct json_shapes *shapes, struct json_probe probe)
{
    const char *shape = shapes->arena + *json_shapes_bucket(shapes, probe);
    _Pragma("GCC unroll 7") for (size_t line = 0; line < 7; line++)
        __builtin_prefetch(shape + 64 * line);
}

/* The shape that `text` starts with, or NULL. Its index then describes that text. */
ALWAYS_INLINE struct json_shape *json_shapes_find(struct json_shapes *shapes, struct text text,
                                                  struct json_probe probe)
{
    uint32_t offset = *json_shapes_bucket(shapes, probe);
    for (int tries = 0; offset && tries < JSON_MOST_ALIKE; tries++) {
        struct json_shape *shape = (struct json_shape *)(shapes->arena + offset);
        if (shape->hash == probe.hash && shape->length <= text.length &&
            shapes->kernel->fits(text.bytes, shape->pattern, shape->length)) {
            shape->index.text = text.bytes + shape->lead;
            shapes->credit++;
            return shape;
        }
        offset = shape->next;
    }
    return NULL;
}

/* For a text that was not found. Whether its shape is likely to come again. */
bool json_shapes_wants(struct json_shapes *shapes, struct text text, struct json_probe probe);

/* Adds the shape of a wanted `text`: a separator, and then an object that the index has validated.
 * The digits in `fixed`, which are parts of that, must always be the same. The notes are zeroes.
 * Older shapes may be dropped. */
struct json_shape *json_shapes_add(struct json_shapes *shapes, struct text text,
                                   struct json_probe probe, const struct json_index *index,
                                   const struct text *fixed, size_t fixed_count);
