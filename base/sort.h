/* A stable merge sort that makes use of sorted runs, as most events are nearly in order. It is
 * inlined together with its comparison. Use it for the few sorts that take time, and VEC_SORT
 * elsewhere. */
#pragma once

#include <string.h>

#include "base/memory.h"

#define VEC_SORT_INLINE(vec, compare)                                                              \
    sort_inline((vec).items, (vec).count, sizeof *(vec).items, compare)

/* An item at most this far out of place is moved there, and does not end a run. */
#define SORT_MAX_INSERTION 8

typedef int sort_compare(const void *, const void *);

/* Returns the end of the run that starts at `begin`. */
ALWAYS_INLINE size_t sort_extend_run(char *items, size_t begin, size_t count, size_t size,
                                     sort_compare *compare, char *spare)
{
    for (size_t end = begin + 1; end < count; end++) {
        char *item = items + end * size, *place = item;
        if (compare(item - size, item) <= 0)
            continue;
        if (end - begin > SORT_MAX_INSERTION &&
            compare(item - (SORT_MAX_INSERTION + 1) * size, item) > 0)
            return end;
        memcpy(spare, item, size);
        do {
            memcpy(place, place - size, size);
            place -= size;
        } while (place > items + begin * size && compare(place - size, spare) > 0);
        memcpy(place, spare, size);
    }
    return count;
}

/* Joins the runs that meet at `right`, moving only the part in which they overlap. */
ALWAYS_INLINE void sort_join(char *left, char *right, const char *end, size_t size,
                             sort_compare *compare, byte_vec *spare)
{
    for (size_t count = (right - left) / size; count;) {
        size_t half = count / 2;
        if (compare(left + half * size, right) <= 0) {
            left += (half + 1) * size;
            count -= half + 1;
        } else {
            count = half;
        }
    }
    VEC_RESERVE(*spare, right - left);
    const char *moved = memcpy(spare->items, left, right - left);
    for (; left < right && right < end; left += size) {
        if (compare(moved, right) <= 0) {
            memcpy(left, moved, size);
            moved += size;
        } else {
            memcpy(left, right, size);
            right += size;
        }
    }
    memcpy(left, moved, right - left);
}

ALWAYS_INLINE void sort_inline(void *array, size_t count, size_t size, sort_compare *compare)
{
    if (count < 2)
        return;
    char *items = array;
    byte_vec spare = {0};
    _Alignas(max_align_t) char small[128]; /* so that most sorts allocate nothing */
    if (size > sizeof small)
        VEC_RESERVE(spare, size);
    /* Each run on the stack is over twice as long as the next, so 64 hold any array. */
    size_t starts[66], runs = 0;
    starts[0] = 0;
    while (starts[runs] < count) {
        size_t end = sort_extend_run(items, starts[runs], count, size, compare,
                                     size > sizeof small ? spare.items : small);
        for (runs++; runs > 1 && (end == count || starts[runs - 1] - starts[runs - 2] <=
                                                      2 * (end - starts[runs - 1]));
             runs--)
            sort_join(items + starts[runs - 2] * size, items + starts[runs - 1] * size,
                      items + end * size, size, compare, &spare);
        starts[runs] = end;
    }
    free(spare.items);
}
