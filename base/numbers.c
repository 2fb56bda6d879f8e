#include "base/numbers.h"

#include "base/sort.h"

#define MIN_FOR_RADIX 512

int compare_int64(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int compare_int(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

/* Byte by byte, from the lowest to the highest in which any two differ. */
static void sort_by_radix(int64_t *values, size_t count)
{
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        least = min64(least, values[i]);
        most = max64(most, values[i]);
    }
    int64_t *spare = xmalloc(count * sizeof *spare), *from = values, *to = spare;
    for (int shift = 0; shift < 64 && ((uint64_t)most - least) >> shift; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[1 + (((uint64_t)from[i] - least) >> shift & 0xff)]++;
        for (size_t digit = 1; digit < COUNT_OF(starts); digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[((uint64_t)from[i] - least) >> shift & 0xff]++] = from[i];
        to = from;
        from = to == values ? spare : values;
    }
    memmove(values, from, count * sizeof *values);
    free(spare);
}

void sort64(int64_t *values, size_t count)
{
    if (count < MIN_FOR_RADIX)
        sort_inline(values, count, sizeof *values, compare_int64);
    else
        sort_by_radix(values, count);
}

size_t sort_distinct64(int64_t *values, size_t count)
{
    size_t distinct = 0;
    sort64(values, count);
    for (size_t i = 0; i < count; i++)
        if (distinct == 0 || values[i] != values[distinct - 1])
            values[distinct++] = values[i];
    return distinct;
}

int64_t median64(int64_t *values, size_t count)
{
    if (count == 0)
        return 0;
    sort64(values, count);
    int64_t low = values[(count - 1) / 2];
    return low + (values[count / 2] - low) / 2;
}

int64_t lower_median64(int64_t *values, size_t count)
{
    sort64(values, count);
    return count ? values[(count - 1) / 2] : 0;
}

int64_t robust_sigma(int64_t *deviations, size_t count)
{
    const double sigmas_per_median_deviation = 1.4826;
    for (size_t i = 0; i < count; i++)
        deviations[i] = abs64(deviations[i]);
    return (int64_t)(sigmas_per_median_deviation * (double)median64(deviations, count));
}
