/* Deep copies, by which a reading is finished without being disturbed. */
#pragma once

#include "base/names.h"

static inline void *copy_bytes(const void *bytes, size_t size)
{
    return size ? memcpy(xmalloc(size), bytes, size) : NULL;
}

#define VEC_COPY(vec)                                                                              \
    ((__typeof__(vec)){copy_bytes((vec).items, (vec).count * sizeof *(vec).items), (vec).count,    \
                       (vec).count})

static inline char *copy_string_or_null(const char *string)
{
    return string ? xstrdup(string) : NULL;
}

static inline struct names copy_names(const struct names *names)
{
    return (struct names){VEC_COPY(names->bytes), VEC_COPY(names->ends),
                          copy_bytes(names->slots, names->slot_count * sizeof *names->slots),
                          names->slot_count};
}
