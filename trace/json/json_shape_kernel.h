/* The bodies of a json_prober and a json_fitter, included once for each instruction set, with the
 * definitions that json_index_kernel.h lists. */

#define EACH_PART _Pragma("GCC unroll 4") for (int part = 0; part < 64 / WIDTH; part++)

TARGET ALWAYS_INLINE KERNEL(bytes) KERNEL(bytes_at)(const void *at, int part)
{
    KERNEL(bytes) bytes;
    memcpy(&bytes, (const char *)at + part * WIDTH, WIDTH);
    return bytes;
}

/* The hash takes one bit of each byte, which is 0 for all digits. */
TARGET static struct json_probe KERNEL(probe)(struct text text)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < text.length && at < JSON_LONGEST_SHAPE; at += 64) {
        KERNEL(bytes) odd[64 / WIDTH], closing[64 / WIDTH];
        EACH_PART
        {
            KERNEL(bytes) c = KERNEL(bytes_at)(text.bytes + at, part);
            odd[part] = (c & (signed char)0x41) == 0x41;
            /* C++ names of kernels have "{lambda()#1}" in them. */
            closing[part] = (c == '}') & (KERNEL(bytes_at)(text.bytes + at - 2, part) != '#');
        }
        uint64_t odds, closers;
        KERNEL(store_bits)(&odds, odd);
        KERNEL(store_bits)(&closers, closing);
        uint64_t last = closers & -closers;
        hash = (hash ^ hash >> 32 ^ ((odds & (last - 1)) | last)) * 0x9e3779b97f4a7c15;
        if (last)
            return (struct json_probe){(uint32_t)(hash >> 32),
                                       (uint32_t)at + (uint32_t)__builtin_ctzll(last) + 1};
    }
    return (struct json_probe){0};
}

TARGET ALWAYS_INLINE KERNEL(bytes) KERNEL(misfits)(const char *text, const char *pattern)
{
    KERNEL(bytes) misfits = {0};
    EACH_PART
    {
        KERNEL(bytes) c = KERNEL(bytes_at)(text, part), wanted = KERNEL(bytes_at)(pattern, part);
        misfits |= ((wanted & 0x7f) > c) | ((c > wanted) & ((wanted > -1) | (c > '9')));
    }
    return misfits;
}

TARGET static bool KERNEL(fits)(const char *text, const char *pattern, size_t length)
{
    KERNEL(bytes) misfits = KERNEL(misfits)(text + length - 64, pattern + length - 64);
    for (size_t at = 0; at + 64 < length; at += 64)
        misfits |= KERNEL(misfits)(text + at, pattern + at);
    return !KERNEL(any)((KERNEL(lanes))misfits);
}

#undef EACH_PART
