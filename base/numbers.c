#include "base/numbers.h"

#include "base/memory.h"

int compare_int64(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int compare_int(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

size_t sort_distinct64(int64_t *values, size_t count)
{
    size_t distinct = 0;
    sort_array(values, count, sizeof *values, compare_int64);
    for (size_t i = 0; i < count; i++)
        if (distinct == 0 || values[i] != values[distinct - 1])
            values[distinct++] = values[i];
    return distinct;
}

int64_t median64(int64_t *values, size_t count)
{
    if (count == 0)
        return 0;
    sort_array(values, count, sizeof *values, compare_int64);
    int64_t low = values[(count - 1) / 2];
    return low + (values[count / 2] - low) / 2;
}

int64_t lower_median64(int64_t *values, size_t count)
{
    sort_array(values, count, sizeof *values, compare_int64);
    return count ? values[(count - 1) / 2] : 0;
}

int64_t robust_sigma(int64_t *deviations, size_t count)
{
    const double sigmas_per_median_deviation = 1.4826;
    for (size_t i = 0; i < count; i++)
        deviations[i] = abs64(deviations[i]);
    return (int64_t)(sigmas_per_median_deviation * (double)median64(deviations, count));
}
