/* Borrowed runs of bytes, and the small text forms that several parts share. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

struct text {
    const char *bytes; /* not terminated; NULL when absent */
    size_t length;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline bool text_starts(struct text text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.length >= length && (length == 0 || memcmp(text.bytes, prefix, length) == 0);
}

static inline bool text_is(struct text text, const char *string)
{
    return text.length == strlen(string) && text_starts(text, string);
}

static inline bool text_has(struct text text, const char *part)
{
    return text.length && memmem(text.bytes, text.length, part, strlen(part));
}

/* The parts end with NULL. */
static inline bool text_has_any(struct text text, const char *const *parts)
{
    while (*parts && !text_has(text, *parts))
        parts++;
    return *parts;
}

static inline struct text text_after(struct text text, size_t skipped)
{
    return (struct text){text.bytes + skipped, text.length - skipped};
}

static inline bool text_equals(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

static inline struct text text_in(const byte_vec *bytes)
{
    return (struct text){bytes->items, bytes->count};
}

static inline void bytes_add(byte_vec *bytes, struct text more)
{
    VEC_RESERVE(*bytes, bytes->count + more.length);
    if (more.length)
        memcpy(bytes->items + bytes->count, more.bytes, more.length);
    bytes->count += more.length;
}

/* Eight bytes at any address, the first one lowest. */
static inline uint64_t load_word(const void *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xc2b2ae3d27d4eb4f);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* For tables in memory. It is much faster than hash_bytes, but may change between releases. */
static inline uint64_t text_hash(struct text text, uint64_t seed)
{
    const char *at = text.bytes;
    size_t left = text.length;
    uint64_t first = 0, last = 0;
    for (seed += left; left > 16; at += 16, left -= 16)
        seed = hash_mix(load_word(at), load_word(at + 8) + seed) + seed;
    if (left >= 8) {
        first = load_word(at);
        last = load_word(at + left - 8);
    } else if (left >= 4) {
        memcpy(&first, at, 4);
        memcpy(&last, at + left - 4, 4);
    } else if (left) {
        first = (uint8_t)at[0] << 16 | (uint8_t)at[left / 2] << 8 | (uint8_t)at[left - 1];
    }
    return hash_mix(hash_mix(first, last), seed);
}

bool string_ends(const char *string, const char *suffix);

/* Copies a name up to its first '(', in lower case and with only its letters and digits. That makes
 * its spellings equal: "all_reduce", "AllReduce". */
void text_fold_name(struct text name, char *folded, size_t size);

/* The whole text as a decimal integer, or UNKNOWN. */
int64_t text_to_int(struct text text);

/* Length of the valid UTF-8 character that `text` starts with, or 0. */
size_t utf8_length(struct text text);

/* Replaces control bytes and invalid UTF-8 with '?', so that the string is safe to show. */
char *make_printable(char *string);

/* No job has more ranks; the limit keeps a corrupt number from sizing an array. */
#define MAX_RANKS (1 << 20)

/* Appends the ranks of a list such as "0-3,8". False if it is not one. */
bool rank_list_parse(struct text list, int_vec *ranks);

/* "0-3, 8" for sorted ranks, shortened when long. The caller frees it. */
char *rank_list_format(const int *ranks, size_t count);

/* "12.3 ms", in the unit that suits. Returned by value, for use inside a printf call. */
struct short_text {
    char text[32];
};
struct short_text format_duration(int64_t ns);
struct short_text format_bytes(int64_t bytes);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
