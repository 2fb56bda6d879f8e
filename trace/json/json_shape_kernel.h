/* The bodies of a json_prober and a json_fitter, included once for each instruction set, with the
 * definitions that json_index_kernel.h lists. */

#define EACH_PART _Pragma("GCC unroll 4") for (int part = 0; part < 64 / WIDTH; part++)

TARGET ALWAYS_INLINE KERNEL(bytes) KERNEL(bytes_at)(const void *at, int part)
{
    KERNEL(bytes) bytes;
    memcpy(&bytes, (const char *)at + part * WIDTH, WIDTH);
    return bytes;
}

typedef unsigned char KERNEL(sums) __attribute__((vector_size(WIDTH)));

/* Digits count as 0, and so do spaces and some signs. */
TARGET ALWAYS_INLINE void KERNEL(add_letters)(KERNEL(sums) * sum, const char *block)
{
    EACH_PART
    {
        KERNEL(bytes) c = KERNEL(bytes_at)(block, part);
        *sum += (KERNEL(sums))(c & (c > '9'));
    }
}

TARGET ALWAYS_INLINE uint64_t KERNEL(closers)(const char *block)
{
    KERNEL(bytes) closing[64 / WIDTH], any = {0};
    EACH_PART any |= closing[part] = KERNEL(bytes_at)(block, part) == '}';
    uint64_t closers = 0;
    if (KERNEL(any)((KERNEL(lanes))any))
        KERNEL(store_bits)(&closers, closing);
    /* C++ names of kernels have "{lambda()#1}" in them. */
    while (closers && block[__builtin_ctzll(closers) - 2] == '#')
        closers &= closers - 1;
    return closers;
}

TARGET static struct json_probe KERNEL(probe)(struct text text)
{
    const char *block = text.bytes;
    const char *end = block + (text.length < JSON_LONGEST_SHAPE ? text.length : JSON_LONGEST_SHAPE);
    KERNEL(sums) sum = {0};
    uint64_t closers;
    for (; !(closers = KERNEL(closers)(block)); block += 64) {
        if (block + 64 >= end)
            return (struct json_probe){0};
        KERNEL(add_letters)(&sum, block);
    }
    size_t length = (size_t)(block - text.bytes) + (unsigned)__builtin_ctzll(closers) + 1;
    if (length >= 64)
        KERNEL(add_letters)(&sum, text.bytes + length - 64);
    KERNEL(lanes) words = (KERNEL(lanes))sum;
    uint64_t hash = hash_mix(words[0] + length, words[1]);
    if (WIDTH > 16)
        hash += hash_mix(words[WIDTH / 8 - 1], words[WIDTH / 8 - 2]);
    return (struct json_probe){(uint32_t)(hash >> 32), (uint32_t)length};
}

TARGET static bool KERNEL(fits)(const char *text, const struct json_ranges *pattern, size_t length)
{
    KERNEL(lanes) misfits = {0};
    for (const char *block = text; block < text + length; block += 64, pattern++) {
        EACH_PART
        {
            KERNEL(sums)
            moved = (KERNEL(sums))KERNEL(bytes_at)(block, part) +
                    (KERNEL(sums))KERNEL(bytes_at)(pattern->offsets, part);
            misfits |=
                (KERNEL(lanes))((KERNEL(bytes))moved > KERNEL(bytes_at)(pattern->limits, part));
        }
    }
    return !KERNEL(any)(misfits);
}

#undef EACH_PART
