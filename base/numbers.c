#include "base/numbers.h"

#include "base/select.h"
#include "base/sort.h"

#define MIN_FOR_RADIX 128

int compare_int64(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int compare_int(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

/* Byte by byte from the lowest, but for those in which all are equal. */
static void sort_by_radix(int64_t *values, size_t count)
{
    int64_t least = *values;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        least = min64(least, values[i]);
        is_sorted &= values[i - 1] <= values[i];
    }
    if (is_sorted)
        return;
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= (uint64_t)values[i] - least;
    int64_t *spare = xmalloc(count * sizeof *spare), *from = values, *to = spare;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((bits >> shift & 0xff) == 0)
            continue;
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
    return (int64_t)(sigmas_per_median_deviation * (double)select_median(deviations, count));
}
