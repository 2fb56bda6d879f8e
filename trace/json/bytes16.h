/* Sixteen bytes at a time, on any processor. A comparison sets all the bits of a byte, or none. */
#pragma once

#include "base/text.h"

typedef signed char bytes16 __attribute__((vector_size(16)));

static inline bytes16 bytes_at(const char *at)
{
    bytes16 bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static inline bytes16 are_digits(bytes16 bytes)
{
    return (bytes >= '0') & (bytes <= '9');
}

static inline bool are_all_set(bytes16 flags)
{
    uint64_t halves[2];
    memcpy(halves, &flags, sizeof halves);
    return (halves[0] & halves[1]) == UINT64_MAX;
}
