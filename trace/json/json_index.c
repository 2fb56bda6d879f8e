#include "trace/json/json_index.h"

#include "base/cpu.h"

#define BATCH_BLOCKS 32

enum kind {
    QUOTE,
    SPACE,
    UNUSUAL, /* in a string: a backslash, a control byte, or one beyond ASCII */
    OPENER,
    CLOSER,
    COLON_OR_COMMA,
    MINUS_OR_POINT,
    DIGIT,
    FIRST_OF_KIND, /* tells a brace from a bracket, the first of those pairs, and the digit 0 */
    STRING,        /* from an opening quote up to the closing one, which is left out */
    ONES,          /* the depth of arrays, as a counter of two bits */
    TWOS,
    KIND_COUNT
};

/* A word for each block of 64 bytes, with a bit for each byte. */
struct block_batch {
    uint64_t bits[KIND_COUNT][BATCH_BLOCKS];
    uint64_t faults[BATCH_BLOCKS], letters[BATCH_BLOCKS];
};

enum carry {
    IN_STRING,
    DEPTH_ONES,
    DEPTH_TWOS,
    WORD,
    SIGN,
    POINT,
    FRACTION,
    ZERO,
    VALUE,
    SPACE_AFTER_VALUE,
    SEPARATOR,
    SPACE_AFTER_SEPARATOR,
    MEMBER,
    SPACE_BEFORE_KEY,
    KEY,
    KEY_END,
    CARRY_COUNT
};

static bool is_delimiter(char byte)
{
    return byte && strchr(" \n\r\t,:[]}", byte);
}

static bool is_in_literal(const char *letter)
{
    static const char *const literals[] = {"true", "false", "null"};
    for (size_t back = 0; back < strlen("false") && !is_delimiter(letter[-1]); back++)
        letter--;
    for (size_t i = 0; i < COUNT_OF(literals); i++)
        if (strncmp(letter, literals[i], strlen(literals[i])) == 0)
            return is_delimiter(letter[-1]) && is_delimiter(letter[strlen(literals[i])]);
    return false;
}

/* The position of the first invalid byte, or else `limit`. The batch begins at `start`. */
static size_t first_fault(const struct block_batch *batch, const char *text, size_t start,
                          size_t limit)
{
    for (size_t number = 0; number < BATCH_BLOCKS && start < limit; number++, start += 64) {
        uint64_t letters = batch->letters[number];
        while (letters && is_in_literal(text + start + __builtin_ctzll(letters)))
            letters &= letters - 1;
        uint64_t faults = batch->faults[number] | letters;
        if (faults && start + __builtin_ctzll(faults) < limit)
            return start + __builtin_ctzll(faults);
    }
    return limit;
}

static void close_index(struct json_index *index, size_t valid_length)
{
    uint64_t *const sets[] = {index->marks, index->braces, index->ends, index->keys, index->spaces};
    uint64_t last = 1ULL << valid_length % 64;
    index->valid_length = valid_length;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        uint64_t *word = &sets[i][valid_length / 64];
        word[0] =
            (valid_length % 64 ? word[0] & (last - 1) : 0) | (sets[i] == index->spaces ? 0 : last);
        word[1] = 0;
    }
}

void json_index_copy(struct json_index *copy, const struct json_index *index, struct text part)
{
    uint64_t *const to[] = {copy->marks, copy->braces, copy->ends, copy->keys, copy->spaces};
    const uint64_t *from[] = {index->marks, index->braces, index->ends, index->keys, index->spaces};
    size_t place = (size_t)(part.bytes - index->text), shift = place % 64;
    for (size_t set = 0; set < JSON_INDEX_SETS; set++) {
        for (size_t word = 0; word <= part.length / 64; word++) {
            const uint64_t *pair = from[set] + place / 64 + word;
            to[set][word] = pair[0] >> shift | (shift ? pair[1] << (64 - shift) : 0);
        }
    }
    copy->text = part.bytes;
    close_index(copy, part.length);
}

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL(name) avx512_##name
#define TARGET __attribute__((target("avx512bw,avx512vbmi")))
#define WIDTH 64
#define HAS_OWN_CLASSIFY
typedef uint64_t avx512_lanes __attribute__((vector_size(WIDTH)));

/* One look-up gives all kinds of an ASCII byte but the quote. */
TARGET ALWAYS_INLINE void avx512_classify(struct block_batch *batch, size_t number,
                                          const char *block)
{
#define BIT(kind) (1 << ((kind)-SPACE))
    static const uint8_t kinds[128] = {
        [0 ... '\b'] = BIT(UNUSUAL),
        ['\t' ... '\n'] = BIT(UNUSUAL) | BIT(SPACE),
        ['\v' ... '\f'] = BIT(UNUSUAL),
        ['\r'] = BIT(UNUSUAL) | BIT(SPACE),
        ['\r' + 1 ... ' ' - 1] = BIT(UNUSUAL),
        [' '] = BIT(SPACE),
        [','] = BIT(COLON_OR_COMMA),
        ['-'] = BIT(MINUS_OR_POINT) | BIT(FIRST_OF_KIND),
        ['.'] = BIT(MINUS_OR_POINT),
        ['0'] = BIT(DIGIT) | BIT(FIRST_OF_KIND),
        ['1' ... '9'] = BIT(DIGIT),
        [':'] = BIT(COLON_OR_COMMA) | BIT(FIRST_OF_KIND),
        ['['] = BIT(OPENER),
        ['\\'] = BIT(UNUSUAL),
        [']'] = BIT(CLOSER),
        ['{'] = BIT(OPENER) | BIT(FIRST_OF_KIND),
        ['}'] = BIT(CLOSER) | BIT(FIRST_OF_KIND),
    };
    __m512i bytes = _mm512_loadu_si512(block);
    /* What is beyond ASCII becomes a zero byte, which is unusual too. */
    __m512i found = _mm512_permutex2var_epi8(_mm512_loadu_si512(kinds),
                                             _mm512_max_epi8(bytes, _mm512_setzero_si512()),
                                             _mm512_loadu_si512(kinds + 64));
    batch->bits[QUOTE][number] = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8('"'));
    _Pragma("GCC unroll 8") for (int kind = SPACE; kind <= FIRST_OF_KIND; kind++)
        batch->bits[kind][number] = _mm512_test_epi8_mask(found, _mm512_set1_epi8((char)BIT(kind)));
#undef BIT
}

TARGET ALWAYS_INLINE avx512_lanes avx512_previous(avx512_lanes now, avx512_lanes before)
{
    return (avx512_lanes)_mm512_alignr_epi64((__m512i)now, (__m512i)before, 7);
}

TARGET ALWAYS_INLINE bool avx512_any(avx512_lanes bits)
{
    return _mm512_test_epi64_mask((__m512i)bits, (__m512i)bits);
}

#include "trace/json/json_index_kernel.h"

#define KERNEL(name) avx2_##name
#define TARGET __attribute__((target("avx2")))
#define WIDTH 32
typedef signed char avx2_bytes __attribute__((vector_size(WIDTH)));
typedef uint64_t avx2_lanes __attribute__((vector_size(WIDTH)));

TARGET ALWAYS_INLINE void avx2_store_bits(uint64_t *word, const avx2_bytes *parts)
{
    *word = (uint32_t)_mm256_movemask_epi8((__m256i)parts[0]) |
            (uint64_t)(uint32_t)_mm256_movemask_epi8((__m256i)parts[1]) << 32;
}

TARGET ALWAYS_INLINE avx2_lanes avx2_previous(avx2_lanes now, avx2_lanes before)
{
    __m256i middle = _mm256_permute2x128_si256((__m256i)before, (__m256i)now, 0x21);
    return (avx2_lanes)_mm256_alignr_epi8((__m256i)now, middle, 8);
}

TARGET ALWAYS_INLINE bool avx2_any(avx2_lanes bits)
{
    return !_mm256_testz_si256((__m256i)bits, (__m256i)bits);
}

#include "trace/json/json_shape_kernel.h"

#include "trace/json/json_index_kernel.h"

#define KERNEL(name) sse2_##name
#define TARGET
#define WIDTH 16
typedef signed char sse2_bytes __attribute__((vector_size(WIDTH)));
typedef uint64_t sse2_lanes __attribute__((vector_size(WIDTH)));

ALWAYS_INLINE void sse2_store_bits(uint64_t *word, const sse2_bytes *parts)
{
    *word = (uint64_t)_mm_movemask_epi8((__m128i)parts[0]) |
            (uint64_t)_mm_movemask_epi8((__m128i)parts[1]) << 16 |
            (uint64_t)_mm_movemask_epi8((__m128i)parts[2]) << 32 |
            (uint64_t)_mm_movemask_epi8((__m128i)parts[3]) << 48;
}

ALWAYS_INLINE sse2_lanes sse2_previous(sse2_lanes now, sse2_lanes before)
{
    return (sse2_lanes)_mm_shuffle_pd((__m128d)before, (__m128d)now, 1);
}

ALWAYS_INLINE bool sse2_any(sse2_lanes bits)
{
    return bits[0] | bits[1];
}

#include "trace/json/json_shape_kernel.h"

#include "trace/json/json_index_kernel.h"

const struct json_kernel *json_kernels(void)
{
    static const struct json_kernel all[] = {{"avx512", avx512_index, avx2_probe, avx2_fits},
                                             {"avx2", avx2_index, avx2_probe, avx2_fits},
                                             {"sse2", sse2_index, sse2_probe, sse2_fits},
                                             {.name = "portable"}};
    if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw"))
        return all;
    return all + 1 + !__builtin_cpu_supports("avx2");
}

#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include <arm_neon.h>

#define KERNEL(name) neon_##name
#define TARGET
#define WIDTH 16
typedef signed char neon_bytes __attribute__((vector_size(WIDTH)));
typedef uint64_t neon_lanes __attribute__((vector_size(WIDTH)));

/* Each byte keeps a bit of its own among eight, and three rounds of adding pairs gather them. */
ALWAYS_INLINE void neon_store_bits(uint64_t *word, const neon_bytes *parts)
{
    const uint8x16_t own = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t sums = vpaddq_u8(vpaddq_u8((uint8x16_t)parts[0] & own, (uint8x16_t)parts[1] & own),
                                vpaddq_u8((uint8x16_t)parts[2] & own, (uint8x16_t)parts[3] & own));
    *word = vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

ALWAYS_INLINE neon_lanes neon_previous(neon_lanes now, neon_lanes before)
{
    return (neon_lanes)vextq_u64((uint64x2_t)before, (uint64x2_t)now, 1);
}

ALWAYS_INLINE bool neon_any(neon_lanes bits)
{
    return bits[0] | bits[1];
}

#include "trace/json/json_shape_kernel.h"

#include "trace/json/json_index_kernel.h"

const struct json_kernel *json_kernels(void)
{
    static const struct json_kernel all[] = {{"neon", neon_index, neon_probe, neon_fits},
                                             {.name = "portable"}};
    return all;
}

#else
const struct json_kernel *json_kernels(void)
{
    static const struct json_kernel all[] = {{.name = "portable"}};
    return all;
}
#endif

const struct json_kernel *json_kernel(void)
{
    const char *wanted = getenv("DDPTRACE_SCANNER");
    for (const struct json_kernel *kernel = json_kernels(); wanted; kernel++) {
        if (strcmp(kernel->name, wanted) == 0)
            return kernel;
        if (!kernel->run)
            break;
    }
    return json_kernels();
}

#ifdef __x86_64__
/* For each set of eight bits: the places of those that are clear, and how many they are. */
static uint8_t kept_places[256][8], kept_count[256];

__attribute__((constructor)) static void list_kept_places(void)
{
    for (size_t spaces = 0; spaces < COUNT_OF(kept_count); spaces++)
        for (uint8_t place = 0; place < 8; place++)
            if (!(spaces >> place & 1))
                kept_places[spaces][kept_count[spaces]++] = place;
}

/* Twice as fast, as it has no branch that depends on the spaces. */
WITH_AVX2 static char *compact_by_shuffles(const struct json_index *index, struct text value,
                                           char *out)
{
    const size_t stride = 56;
    const char *text = index->text;
    const uint64_t *all_spaces = index->spaces;
    for (size_t at = value.bytes - text, end = at + value.length; at < end; at += stride) {
        size_t count = end - at < stride ? end - at : stride;
        uint64_t spaces = json_index_bits(all_spaces, at) | ~0ULL << count;
        _Pragma("GCC unroll 7") for (size_t i = 0; i < stride; i += 8)
        {
            uint8_t part = (uint8_t)(spaces >> i);
            _mm_storel_epi64((void *)out,
                             _mm_shuffle_epi8(_mm_loadl_epi64((const void *)(text + at + i)),
                                              _mm_loadl_epi64((const void *)kept_places[part])));
            out += kept_count[part];
        }
    }
    return out;
}
#endif

char *json_index_compact(const struct json_index *index, struct text value, char *out)
{
#ifdef __x86_64__
    if (cpu_has_avx2)
        return compact_by_shuffles(index, value, out);
#endif
    const size_t stride = 56;
    const char *text = index->text;
    for (size_t at = value.bytes - text, end = at + value.length; at < end; at += stride) {
        size_t count = end - at < stride ? end - at : stride;
        uint64_t kept = ~json_index_bits(index->spaces, at) & ((1ULL << count) - 1);
        for (uint64_t starts = kept & ~(kept << 1), stops = ~kept & kept << 1; starts;
             starts &= starts - 1, stops &= stops - 1) {
            size_t start = __builtin_ctzll(starts), length = __builtin_ctzll(stops) - start;
            memcpy(out, text + at + start, 32);
            if (length > 32)
                memcpy(out + 32, text + at + start + 32, 32);
            out += length;
        }
    }
    return out;
}
