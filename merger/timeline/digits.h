/* Decimal numbers, many times faster than by printf. */
#pragma once

#include "base/text.h"

/* Returns the eight decimal digits, one to a byte, with leading zeroes and without the '0' offset.
 * The number is split in halves, quarters and eighths, each time in all parts at once. */
ALWAYS_INLINE uint64_t eight_digits(uint64_t number)
{
    uint64_t halves = number / 10000 | number % 10000 << 32;
    uint64_t hundreds = (halves * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t quarters = hundreds | (halves - 100 * hundreds) << 16;
    uint64_t tens = (quarters * 103 >> 10) & 0x000f000f000f000f;
    return tens | (quarters - 10 * tens) << 8;
}

ALWAYS_INLINE char *write_digits(char *out, uint64_t digits, size_t skipped)
{
    uint64_t word = htole64((digits | 0x3030303030303030) >> 8 * skipped);
    memcpy(out, &word, sizeof word);
    return out + 8 - skipped;
}

ALWAYS_INLINE char *write_short_number(char *out, uint64_t number)
{
    uint64_t digits = eight_digits(number);
    return write_digits(out, digits, __builtin_ctzll(digits | 1ULL << 56) / 8);
}

/* Returns its end. It may overwrite seven bytes beyond that. */
ALWAYS_INLINE char *write_number(char *out, uint64_t number)
{
    const uint64_t nine_digits = 100000000;
    if (number < nine_digits)
        return write_short_number(out, number);
    uint64_t high = number / nine_digits;
    out = high < nine_digits ? write_short_number(out, high)
                             : write_digits(write_short_number(out, high / nine_digits),
                                            eight_digits(high % nine_digits), 0);
    return write_digits(out, eight_digits(number % nine_digits), 0);
}

/* With three decimals. It may overwrite as much. */
ALWAYS_INLINE char *write_thousandths(char *out, uint64_t number)
{
    const uint64_t nine_digits = 100000000;
    uint64_t digits = eight_digits(number % nine_digits);
    char *end = number < nine_digits
                    ? write_digits(out, digits, __builtin_ctzll(digits | 1ULL << 32) / 8)
                    : write_digits(write_number(out, number / nine_digits), digits, 0);
    uint32_t decimals = htole32((uint32_t)(digits >> 40 << 8) | 0x30303000 | '.');
    return mempcpy(end - 3, &decimals, sizeof decimals);
}
