/* Turns the strings of NCCL's events into the rank file's numbers. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "trace/format/rank_format_gpu.h"

/* For names this short, a call of strcmp would cost more than the comparison. */
static inline bool is_same(const char *a, const char *b)
{
    for (; *a && *a == *b; b++)
        a++;
    return *a == *b;
}

/* 0 stands for any other name. The last answer is tried first, as jobs repeat themselves. */
static inline int index_of(const char *name, const char *const *names, size_t count,
                           _Atomic int *last)
{
    int guess = atomic_load_explicit(last, memory_order_relaxed);
    if (!name || is_same(name, names[guess]))
        return name ? guess : 0;
    for (size_t i = 1; i < count; i++) {
        if (is_same(name, names[i])) {
            atomic_store_explicit(last, (int)i, memory_order_relaxed);
            return (int)i;
        }
    }
    return 0;
}
#define INDEX_OF(name, ...)                                                                        \
    ({                                                                                             \
        static const char *const names[] = {__VA_ARGS__};                                          \
        static _Atomic int last;                                                                   \
        index_of(name, names, sizeof names / sizeof *names, &last);                                \
    })

static inline enum nccl_type type_named(const char *name)
{
    if (name && strncmp(name, "nccl", 4) == 0)
        return INDEX_OF(name + 4, NCCL_TYPES(SECOND_OF_THREE));
    /* NCCL's table of names lacks this one type. */
    return name && strcmp(name, "Unknown") == 0 ? NCCL_UINT8 : NCCL_TYPE_UNKNOWN;
}

static inline enum nccl_function function_named(const char *name)
{
    return INDEX_OF(name, NCCL_FUNCTIONS(SECOND_OF_THREE));
}
