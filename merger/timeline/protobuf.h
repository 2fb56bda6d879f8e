/* Appends protobuf fields. */
#pragma once

#include "base/text.h"

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_BYTES,
};

/* Holds a tag and any number. */
#define PROTO_ROOM 16

/* Where that many bytes can go, and a tag and a number besides. */
ALWAYS_INLINE char *proto_room(byte_vec *out, size_t length)
{
    return VEC_RESERVE(*out, out->count + length + PROTO_ROOM) + out->count;
}

/* These three write at a place that has room, and return the end. */

ALWAYS_INLINE char *proto_put_varint(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

ALWAYS_INLINE char *proto_put(char *at, unsigned field, enum wire_type type, uint64_t value)
{
    return proto_put_varint(proto_put_varint(at, field << 3 | type), value);
}

ALWAYS_INLINE char *proto_put_fixed(char *at, unsigned field, uint64_t value)
{
    value = htole64(value);
    return mempcpy(proto_put_varint(at, field << 3 | WIRE_FIXED64), &value, sizeof value);
}

ALWAYS_INLINE char *proto_put_double(char *at, unsigned field, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return proto_put_fixed(at, field, bits);
}

ALWAYS_INLINE size_t proto_varint_size(uint64_t value)
{
    return (70 - __builtin_clzll(value | 1)) / 7;
}

ALWAYS_INLINE size_t proto_int_size(unsigned field, uint64_t value)
{
    return proto_varint_size(field << 3) + proto_varint_size(value);
}

ALWAYS_INLINE void proto_int(byte_vec *out, unsigned field, uint64_t value)
{
    char *end = proto_put(proto_room(out, 0), field, WIRE_VARINT, value);
    out->count = end - out->items;
}

static inline void proto_double(byte_vec *out, unsigned field, double value)
{
    char *end = proto_put_double(proto_room(out, 0), field, value);
    out->count = end - out->items;
}

/* Starts a nested message. Give the result to proto_close. */
ALWAYS_INLINE size_t proto_open(byte_vec *out, unsigned field)
{
    char *end = proto_put(proto_room(out, 0), field, WIRE_BYTES, 0);
    return out->count = end - out->items;
}

ALWAYS_INLINE void proto_close(byte_vec *out, size_t start)
{
    size_t length = out->count - start;
    if (length >= 0x80) {
        size_t more = proto_varint_size(length) - 1;
        proto_room(out, 0);
        memmove(out->items + start + more, out->items + start, length);
        out->count += more;
    }
    proto_put_varint(out->items + start - 1, length);
}

static inline void proto_bytes(byte_vec *out, unsigned field, struct text bytes)
{
    char *end = proto_put(proto_room(out, bytes.length), field, WIRE_BYTES, bytes.length);
    out->count = end - out->items;
    bytes_add(out, bytes);
}
