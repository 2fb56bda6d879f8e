/* The vectorised half of the scanner. It checks part of a list of objects, 64 bytes at a time,
 * and notes where their members begin and end. It validates only strict JSON of the usual kind:
 * no escape, no byte beyond ASCII, no exponent, no object in an array, arrays at most three deep.
 * All else is left to json.h, which is the reference. */
#pragma once

#include "base/text.h"

#define JSON_INDEX_BLOCKS 256
#define JSON_INDEX_SETS 5
#define JSON_LONGEST_SHAPE 4096

struct json_index {
    const char *text;
    size_t valid_length; /* how many bytes it has validated */
    /* A bit for each byte outside the strings. All but `spaces` also have the bit at
     * `valid_length`. */
    uint64_t *marks; /* colons and braces */
    uint64_t *braces;
    uint64_t *ends; /* just past a key or value that is in no array */
    uint64_t *keys; /* their opening quotes */
    uint64_t *spaces;
};

/* Each set takes `words`: one for every whole 64 bytes of the text, and two more. */
static inline struct json_index json_index_in(uint64_t *store, size_t words)
{
    return (struct json_index){.marks = store,
                               .braces = store + words,
                               .ends = store + 2 * words,
                               .keys = store + 3 * words,
                               .spaces = store + 4 * words};
}

/* Makes `copy` an index of only that part of what `index` has validated. */
void json_index_copy(struct json_index *copy, const struct json_index *index, struct text part);

/* For these three, the 128 bytes on either side of the text must be readable. */

/* `text` starts with an object's brace. The index has room for JSON_INDEX_BLOCKS. */
typedef void json_indexer(struct json_index *index, struct text text);

/* A guess at where the next object's first closing brace is, and a hash of the text up to there
 * that its digits do not change. */
struct json_probe {
    uint32_t hash, length; /* 0 if there is none within reach */
};
typedef struct json_probe json_prober(struct text text);

/* What each of 64 bytes may be. Its offset takes the least value that fits to -128. */
struct json_ranges {
    signed char offsets[64], limits[64];
};

/* Whether the text fits the pattern, which is as long, rounded up. */
typedef bool json_fitter(const char *text, const struct json_ranges *pattern, size_t length);

struct json_kernel {
    const char *name;
    json_indexer *run; /* NULL for the reference, which has no index */
    json_prober *probe;
    json_fitter *fits;
};

/* Those that this processor can run, fastest first. The last is the reference. */
const struct json_kernel *json_kernels(void);

/* The fastest, or the one that DDPTRACE_SCANNER names. */
const struct json_kernel *json_kernel(void);

/* The 57 or more bits from `place` on. */
static inline uint64_t json_index_bits(const uint64_t *bits, size_t place)
{
    return load_word((const char *)bits + place / 8) >> place % 8;
}

/* The first set bit from `place` on, which must not be past `valid_length`. */
static inline size_t json_index_next(const uint64_t *bits, size_t place)
{
    uint64_t word;
    while (__builtin_expect((word = json_index_bits(bits, place)) == 0, 0))
        place += 56;
    return place + (unsigned)__builtin_ctzll(word);
}

/* Goes through the set bits in turn, which is faster than looking for each. */
struct bit_walk {
    const uint64_t *bits;
    size_t base;
    uint64_t word;
};

static inline struct bit_walk bit_walk_from(const uint64_t *bits, size_t place)
{
    return (struct bit_walk){bits, place, json_index_bits(bits, place) & ((1ULL << 56) - 1)};
}

/* It must not be called again once it has given `valid_length`. */
static inline size_t bit_walk_next(struct bit_walk *walk)
{
    while (walk->word == 0)
        *walk = bit_walk_from(walk->bits, walk->base + 56);
    size_t place = walk->base + (unsigned)__builtin_ctzll(walk->word);
    walk->word &= walk->word - 1;
    return place;
}

/* Where the value starts whose colon is at that place. */
static inline size_t json_index_value(const struct json_index *index, size_t colon)
{
    size_t start = colon + 1 + (index->text[colon + 1] == ' ');
    while (__builtin_expect(index->text[start] <= ' ', 0) && start < index->valid_length)
        start++;
    return start;
}

/* Copies a value that the index has validated, less its white space, and returns the end of the
 * copy. It may overwrite 64 bytes beyond that. */
char *json_index_compact(const struct json_index *index, struct text value, char *out);
