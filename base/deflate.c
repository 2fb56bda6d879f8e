#include "base/deflate.h"

#include "base/cpu.h"
#include "base/huffman.h"
#include "base/numbers.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

/* RFC 1951 fixes these. */
#define MAX_DISTANCE 32768
#define SHORTEST_MATCH 3
#define END_OF_BLOCK 256
#define SYMBOLS 286
#define DISTANCE_CODES 30

#define LONGEST_MATCH 256
#define STRIDE 64 /* bytes that are compared at once */
#define MAX_GAP 8 /* literals, after which a match may go on at the same distance */
#define HASH_BITS 13
#define BLOCK_TOKENS 122880   /* so that a token fits in 16 bits */
#define SHORTEST_DEFLATED 256 /* less is stored, as a block's codes take 170 bytes */

/* A token is a literal, or LENGTH_BASE plus a match's length, or DISTANCE_BASE plus an index into
 * the block's distances. So one look-up gives its bits. */
#define LENGTH_BASE (END_OF_BLOCK + 1 - SHORTEST_MATCH)
#define DISTANCE_BASE (LENGTH_BASE + LONGEST_MATCH + 1)
#define MAX_TOKENS (BLOCK_TOKENS + 2 * MAX_GAP)
#define MAX_TOKEN_BYTES 4

struct encoder {
    uint16_t seen[1 << HASH_BITS]; /* where eight bytes last were, modulo 2^16 */
    uint16_t tokens[MAX_TOKENS], distances[MAX_TOKENS / 2];
    size_t token_count, distance_count;
    struct huffman_code of_token[DISTANCE_BASE + MAX_TOKENS / 2]; /* with the extra bits */
};

/* Finding matches. */

#ifdef __SSE2__
/* A bit for each of 16 bytes. */
ALWAYS_INLINE uint64_t equal_bytes(const uint8_t *a, const uint8_t *b)
{
    return (unsigned)_mm_movemask_epi8(
        _mm_cmpeq_epi8(_mm_loadu_si128((const void *)a), _mm_loadu_si128((const void *)b)));
}

ALWAYS_INLINE void copy_gap(uint16_t *tokens, const uint8_t *bytes)
{
    _mm_storeu_si128((void *)tokens,
                     _mm_unpacklo_epi8(_mm_loadl_epi64((const void *)bytes), _mm_setzero_si128()));
}
#else
ALWAYS_INLINE uint64_t equal_bytes(const uint8_t *a, const uint8_t *b)
{
    const uint64_t low = 0x7f7f7f7f7f7f7f7f;
    uint64_t bits = 0;
    for (size_t at = 0; at < 16; at += 8) {
        uint64_t other = load_word(a + at) ^ load_word(b + at);
        uint64_t tops = ~(((other & low) + low) | other | low);
        bits |= tops * 0x0002040810204081 >> 56 << at;
    }
    return bits;
}

ALWAYS_INLINE void copy_gap(uint16_t *tokens, const uint8_t *bytes)
{
    for (size_t i = 0; i < MAX_GAP; i++)
        tokens[i] = bytes[i];
}
#endif

/* A bit for each of the STRIDE bytes. */
typedef uint64_t comparer(const uint8_t *at, size_t distance);

ALWAYS_INLINE uint64_t compare_by_16(const uint8_t *at, size_t distance)
{
    uint64_t equal = 0;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < STRIDE; i += 16) equal |=
        equal_bytes(at + i, at + i - distance) << i;
    return equal;
}

#ifdef __x86_64__
WITH_AVX2 ALWAYS_INLINE uint64_t compare_by_32(const uint8_t *at, size_t distance)
{
    uint64_t equal = 0;
    _Pragma("GCC unroll 2") for (size_t i = 0; i < STRIDE; i += 32) equal |=
        (uint64_t)(uint32_t)_mm256_movemask_epi8(
            _mm256_cmpeq_epi8(_mm256_loadu_si256((const void *)(at + i)),
                              _mm256_loadu_si256((const void *)(at + i - distance))))
        << i;
    return equal;
}
#else
#define compare_by_32 compare_by_16
#endif

/* The bits from which six in a row are set. A shorter match saves too little. */
ALWAYS_INLINE uint64_t starts_of_runs(uint64_t equal)
{
    uint64_t two = equal & equal >> 1;
    return two & two >> 2 & two >> 4;
}

/* Notes the place, and returns the distance to the last that had the same hash. */
ALWAYS_INLINE size_t look_back(struct encoder *encoder, const uint8_t *start, const uint8_t *at)
{
    uint16_t *slot = &encoder->seen[load_word(at) * 0x9e3779b97f4a7c15 >> (64 - HASH_BITS)];
    size_t distance = (uint16_t)(at - start - *slot);
    *slot = (uint16_t)(at - start);
    return distance;
}

/* Fills a block with the tokens from `at` on, and returns where they end. Most matches break off at
 * a few digits and go on after them, so that is tried before the table is. */
ALWAYS_INLINE const uint8_t *find_tokens(struct encoder *encoder, struct text text,
                                         const uint8_t *at, comparer *equal_in_stride)
{
    const uint8_t *start = (const uint8_t *)text.bytes, *end = start + text.length;
    const uint8_t *limit = end - STRIDE;
    uint16_t *token = encoder->tokens, *full = token + BLOCK_TOKENS;
    size_t distance_count = 0;
    while (at < limit && token < full) {
        size_t distance = look_back(encoder, start, at);
        if (load_word(at) != load_word(at - distance) || distance - 1 >= MAX_DISTANCE) {
            *token++ = *at++;
            continue;
        }
        encoder->distances[distance_count++] = (uint16_t)distance;
        uint64_t other = ~equal_in_stride(at, distance);
        for (size_t gap = 0;;) {
            size_t reach = 0;
            while (!other && reach + STRIDE < LONGEST_MATCH && at + reach + STRIDE < limit)
                other = ~equal_in_stride(at + (reach += STRIDE), distance);
            reach += __builtin_ctzll(other | 1ULL << (STRIDE - 1));
            token += gap;
            *token++ = (uint16_t)(LENGTH_BASE + reach - gap);
            *token++ = (uint16_t)(DISTANCE_BASE + distance_count - 1);
            at += reach;
            if (at >= limit || token >= full)
                break;
            uint64_t equal = equal_in_stride(at, distance);
            uint64_t resumes = starts_of_runs(equal) & ((2 << MAX_GAP) - 1);
            if (!resumes)
                break;
            gap = __builtin_ctzll(resumes);
            other = ~equal >> gap << gap;
            copy_gap(token, at);
        }
    }
    while (at < end && token < full)
        *token++ = *at++;
    encoder->token_count = token - encoder->tokens;
    encoder->distance_count = distance_count;
    return at;
}

/* Writing them. */

struct bit_writer {
    char *at;
    uint64_t bits;
    size_t count;
};

#define MAX_BITS_AT_ONCE 56

/* It overwrites eight bytes. */
ALWAYS_INLINE void put_bits(struct bit_writer *writer, uint64_t bits, size_t count)
{
    writer->bits |= bits << writer->count;
    writer->count += count;
    memcpy(writer->at, &(uint64_t){htole64(writer->bits)}, sizeof(uint64_t));
    writer->at += writer->count / 8;
    writer->bits >>= writer->count & 56;
    writer->count %= 8;
}

/* Returns the token's symbol, and sets the extra bits that follow it. The symbols of distances are
 * numbered after the others. */
ALWAYS_INLINE size_t symbol_of(const struct encoder *encoder, uint32_t token,
                               struct huffman_code *extra)
{
    *extra = (struct huffman_code){0};
    if (token <= END_OF_BLOCK)
        return token;
    /* Each doubling of a length has four symbols, and each of a distance two. */
    bool is_length = token < DISTANCE_BASE;
    uint32_t per_doubling = is_length ? 4 : 2;
    uint32_t rest = is_length ? token - LENGTH_BASE - SHORTEST_MATCH
                              : encoder->distances[token - DISTANCE_BASE] - 1U;
    uint32_t length = __builtin_clz(per_doubling) - __builtin_clz(rest | per_doubling);
    *extra = (struct huffman_code){rest & ((1U << length) - 1), length};
    return (is_length ? END_OF_BLOCK + 1 : SYMBOLS) + per_doubling * length + (rest >> length);
}

/* A sample is enough, since each symbol gets a code in any case. */
ALWAYS_INLINE void choose_codes(struct huffman_code *codes, const struct encoder *encoder)
{
    const size_t sampled = 64, count = encoder->token_count, period = sampled * (1 + count / 2048);
    uint32_t counts[SYMBOLS + DISTANCE_CODES] = {0};
    for (size_t first = 0; first < count; first += period)
        for (size_t i = first; i < first + sampled && i < count; i++)
            counts[symbol_of(encoder, encoder->tokens[i], &(struct huffman_code){0})] += 8;
    huffman_make(codes, counts, SYMBOLS);
    huffman_make(codes + SYMBOLS, counts + SYMBOLS, DISTANCE_CODES);
}

/* The codes' lengths are themselves coded. Here each of 0 to 15 takes four bits, and the three
 * codes for repeats are unused. */
static void put_block_header(struct bit_writer *writer, const struct huffman_code *codes)
{
    static const uint8_t reversed[] = {0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15};
    const size_t has_own_codes = 2 << 1, length_codes = 19, repeat_codes = 3;
    put_bits(writer, has_own_codes, 3);
    put_bits(writer, SYMBOLS - 257, 5);
    put_bits(writer, DISTANCE_CODES - 1, 5);
    put_bits(writer, length_codes - 4, 4);
    for (size_t i = 0; i < length_codes; i++)
        put_bits(writer, i < repeat_codes ? 0 : 4, 3);
    for (size_t i = 0; i < SYMBOLS + DISTANCE_CODES; i++)
        put_bits(writer, reversed[codes[i].length], 4);
}

ALWAYS_INLINE void put_code(struct bit_writer *writer, struct huffman_code code)
{
    put_bits(writer, code.bits, code.length);
}

/* The writer is passed by value so that it stays in registers. */
ALWAYS_INLINE struct bit_writer put_tokens(struct bit_writer writer, const struct encoder *encoder)
{
    const struct huffman_code *codes = encoder->of_token;
    const uint16_t *token = encoder->tokens, *end = token + encoder->token_count;
    for (; token + 4 <= end; token += 4) {
        struct huffman_code a = codes[token[0]], b = codes[token[1]], c = codes[token[2]],
                            d = codes[token[3]];
        uint64_t first = a.bits | (uint64_t)b.bits << a.length,
                 second = c.bits | (uint64_t)d.bits << c.length;
        size_t first_length = a.length + b.length, second_length = c.length + d.length;
        if (__builtin_expect(first_length + second_length <= MAX_BITS_AT_ONCE, 1)) {
            put_bits(&writer, first | second << first_length, first_length + second_length);
        } else {
            put_bits(&writer, first, first_length);
            put_bits(&writer, second, second_length);
        }
    }
    while (token < end)
        put_code(&writer, codes[*token++]);
    put_code(&writer, codes[END_OF_BLOCK]);
    return writer;
}

ALWAYS_INLINE void begin_block(struct bit_writer *writer, struct encoder *encoder)
{
    struct huffman_code codes[SYMBOLS + DISTANCE_CODES], extra;
    choose_codes(codes, encoder);
    put_block_header(writer, codes);
    for (uint32_t token = 0; token < DISTANCE_BASE + encoder->distance_count; token++) {
        struct huffman_code code = codes[symbol_of(encoder, token, &extra)];
        encoder->of_token[token] = (struct huffman_code){code.bits | extra.bits << code.length,
                                                         code.length + extra.length};
    }
}

/* Where the tokens of a block and its header can go. */
static char *room_for(byte_vec *out, size_t tokens)
{
    return VEC_RESERVE(*out, out->count + tokens * MAX_TOKEN_BYTES + SHORTEST_DEFLATED) +
           out->count;
}

/* Returns the bits that are left over. */
ALWAYS_INLINE struct bit_writer put_blocks(byte_vec *out, struct text text, comparer *compare)
{
    struct bit_writer writer = {0};
    struct encoder *encoder = xmalloc(sizeof *encoder);
    const uint8_t *at = (const uint8_t *)text.bytes, *end = at + text.length;
    memset(encoder->seen, 0, sizeof encoder->seen);
    while (at < end) {
        at = find_tokens(encoder, text, at, compare);
        writer.at = room_for(out, encoder->token_count);
        begin_block(&writer, encoder);
        writer = put_tokens(writer, encoder);
        out->count = writer.at - out->items;
    }
    free(encoder);
    return writer;
}

WITH_AVX2 static struct bit_writer put_blocks_by_avx2(byte_vec *out, struct text text)
{
    return put_blocks(out, text, compare_by_32);
}

void deflate_add(byte_vec *out, struct text text)
{
    struct bit_writer writer = {0};
    if (text.length >= SHORTEST_DEFLATED) {
        writer =
            cpu_has_avx2 ? put_blocks_by_avx2(out, text) : put_blocks(out, text, compare_by_16);
        text.length = 0;
    }
    /* A stored block, even an empty one, ends on a whole byte. */
    writer.at = room_for(out, 0);
    put_bits(&writer, 0, 3);
    put_bits(&writer, 0, -writer.count % 8);
    put_bits(&writer, text.length | (text.length ^ 0xffff) << 16, 32);
    out->count = writer.at - out->items;
    bytes_add(out, text);
}
