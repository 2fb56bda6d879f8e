/* Appends protobuf fields. */
#pragma once

#include "base/text.h"

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_BYTES,
};

static inline void proto_varint(byte_vec *out, uint64_t value)
{
    char *at = VEC_RESERVE(*out, out->count + 10) + out->count;
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    out->count = at - out->items;
}

static inline void proto_int(byte_vec *out, unsigned field, uint64_t value)
{
    proto_varint(out, field << 3 | WIRE_VARINT);
    proto_varint(out, value);
}

static inline void proto_fixed(byte_vec *out, unsigned field, uint64_t value)
{
    value = htole64(value);
    proto_varint(out, field << 3 | WIRE_FIXED64);
    bytes_add(out, (struct text){(const char *)&value, sizeof value});
}

static inline void proto_double(byte_vec *out, unsigned field, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    proto_fixed(out, field, bits);
}

static inline void proto_bytes(byte_vec *out, unsigned field, struct text bytes)
{
    proto_varint(out, field << 3 | WIRE_BYTES);
    proto_varint(out, bytes.length);
    bytes_add(out, bytes);
}

/* Starts a nested message. Give the result to proto_close. */
static inline size_t proto_open(byte_vec *out, unsigned field)
{
    proto_bytes(out, field, (struct text){0});
    return out->count;
}

static inline void proto_close(byte_vec *out, size_t start)
{
    size_t length = out->count - start, end = out->count, more = 0;
    for (size_t rest = length; rest >= 0x80; rest >>= 7)
        more++;
    VEC_RESERVE(*out, end + 16);
    if (more)
        memmove(out->items + start + more, out->items + start, length);
    out->count = start - 1;
    proto_varint(out, length);
    out->count = end + more;
}
