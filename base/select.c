#include "base/select.h"

#include "base/numbers.h"

#define MULTIPLIER UINT64_C(6364136223846793005) /* of Knuth's 64-bit generator */

/* Moves the values under the limit to the front, and counts them. It has no branch to mispredict.
 */
static size_t partition(int64_t *values, size_t count, int64_t limit)
{
    size_t under = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t value = values[i];
        values[i] = values[under];
        values[under] = value;
        under += value < limit;
    }
    return under;
}

/* Quickselect. A scrambled pivot keeps periodic series from being its worst case. */
int64_t select64(int64_t *values, size_t count, size_t place)
{
    for (uint64_t draw = 1; count > 1;) {
        draw = draw * MULTIPLIER + 1;
        int64_t pivot = values[(unsigned __int128)draw * count >> 64];
        size_t under = partition(values, count, pivot);
        if (place < under) {
            count = under;
            continue;
        }
        if (under == 0) /* the least, of which there may be many */
            under = pivot == INT64_MAX ? count : partition(values, count, pivot + 1);
        if (place < under)
            return pivot;
        values += under;
        count -= under;
        place -= under;
    }
    return *values;
}

int64_t select_median(int64_t *values, size_t count)
{
    int64_t low = select_lower_median(values, count), high = INT64_MAX;
    if (count % 2 || count == 0)
        return low;
    for (size_t i = count / 2; i < count; i++)
        high = min64(high, values[i]);
    return low + (high - low) / 2;
}
