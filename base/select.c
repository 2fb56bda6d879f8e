#include "base/select.h"

#include "base/numbers.h"

#define MULTIPLIER UINT64_C(6364136223846793005) /* of Knuth's 64-bit generator */

/* Moves those that meet the condition to the front, and counts them. It has no branch to
 * mispredict. */
#define PARTITION(value, values, count, condition)                                                 \
    ({                                                                                             \
        size_t front_ = 0;                                                                         \
        for (size_t i_ = 0; i_ < (count); i_++) {                                                  \
            __auto_type(value) = (values)[i_];                                                     \
            (values)[i_] = (values)[front_];                                                       \
            (values)[front_] = (value);                                                            \
            front_ += (condition);                                                                 \
        }                                                                                          \
        front_;                                                                                    \
    })

/* Quickselect. A scrambled pivot keeps periodic series from being its worst case. A pivot that is
 * the least value takes its equals with it, of which there may be many. */
#define DEFINE_SELECT(name, type)                                                                  \
    type name(type values[], size_t count, size_t place)                                           \
    {                                                                                              \
        for (uint64_t draw = 1; count > 1;) {                                                      \
            draw = draw * MULTIPLIER + 1;                                                          \
            type pivot = values[(unsigned __int128)draw * count >> 64];                            \
            size_t under = PARTITION(value, values, count, value < pivot);                         \
            if (place < under) {                                                                   \
                count = under;                                                                     \
                continue;                                                                          \
            }                                                                                      \
            under = under ? under : PARTITION(value, values, count, !(value > pivot));             \
            if (place < under)                                                                     \
                return pivot;                                                                      \
            values += under;                                                                       \
            count -= under;                                                                        \
            place -= under;                                                                        \
        }                                                                                          \
        return *values;                                                                            \
    }

DEFINE_SELECT(select64, int64_t)
DEFINE_SELECT(select_double, double)

int64_t select_median(int64_t *values, size_t count)
{
    int64_t low = select_lower_median(values, count), high = INT64_MAX;
    if (count % 2 || count == 0)
        return low;
    for (size_t i = count / 2; i < count; i++)
        high = min64(high, values[i]);
    return low + (high - low) / 2;
}
