#include "base/crc.h"

#include "base/cpu.h"

/* The checksum's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and so that of x^256 too. So
 * a word of 256 bits can be left out, if it is added to those that come 145, 183, 211 and 300
 * later.
 */
#define ROUND 300
typedef uint64_t word __attribute__((vector_size(32)));

/* `sums` holds the last round twice, and this one takes its place. */
ALWAYS_INLINE void fold(word *sums, const char *text, size_t rounds)
{
    for (; rounds--;) {
        for (word *sum = sums, next; sum < sums + ROUND; sum++, text += sizeof next) {
            memcpy(&next, text, sizeof next);
            sum[0] = sum[ROUND] = next ^ sum[0] ^ sum[89] ^ sum[117] ^ sum[155];
        }
    }
}

WITH_AVX2 static void fold_by_avx2(word *sums, const char *text, size_t rounds)
{
    fold(sums, text, rounds);
}

uint32_t crc_by_folding(uint32_t crc, struct text text, crc_function *plain)
{
    size_t rounds = text.length / (ROUND * sizeof(word));
    if (rounds < 2)
        return plain(crc, text);
    word sums[2 * ROUND] = {{htole64((uint32_t)~crc)}};
    if (cpu_has_avx2)
        fold_by_avx2(sums, text.bytes, rounds - 1);
    else
        fold(sums, text.bytes, rounds - 1);
    /* The last round stays in, so it adds to nothing. */
    text = text_after(text, (rounds - 1) * ROUND * sizeof(word));
    memcpy(sums + ROUND, text.bytes, ROUND * sizeof(word));
    for (size_t i = 0; i < ROUND; i++) {
        word *last = &sums[ROUND + i];
        *last ^= sums[i];
        if (i >= 89)
            last[-89] ^= sums[i];
        if (i >= 117)
            last[-117] ^= sums[i];
        if (i >= 155)
            last[-155] ^= sums[i];
    }
    crc = plain(UINT32_MAX, (struct text){(const char *)(sums + ROUND), ROUND * sizeof(word)});
    return plain(crc, text_after(text, ROUND * sizeof(word)));
}
