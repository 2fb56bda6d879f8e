/* Writes lists of numbers as the rank file has them: "0-3,8". */
#pragma once

#include <stdio.h>

#define RANGES_SIZE(count) (((size_t)(count) + 1) * sizeof ",-2147483648")

/* `text` needs RANGES_SIZE(count) bytes. Returns the length. */
static inline size_t write_ranges(char *text, const int *numbers, int count)
{
    size_t length = 0, size = RANGES_SIZE(count);
    for (int first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        length += snprintf(text + length, size - length, first ? ",%d" : "%d", numbers[first]);
        if (last > first)
            length += snprintf(text + length, size - length, "-%d", numbers[last]);
    }
    return length;
}
