/* Allocation and growable arrays for the offline tool and the recorder process.
 * These exit when memory runs out, so code inside the user's job must not use them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xmalloc(size_t size) __attribute__((returns_nonnull));
char *xstrndup(const char *bytes, size_t length) __attribute__((returns_nonnull));
char *xstrdup(const char *string) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* As open_memstream, which loses text in silence when memory is short. */
FILE *xopen_memstream(char **text, size_t *length) __attribute__((returns_nonnull));

/* Says so, runs the handlers of at_quick_exit, and exits with status 1. */
_Noreturn void out_of_memory(void);
/* Borrows what follows "out of memory" in that message. */
void out_of_memory_advise(const char *advice);

/* For commands that read a job. Makes malloc keep the buffers that each file needs. Large arrays
 * get their own mappings, which grow without a copy and go back to the system when freed. Also
 * prepares for a cap on memory; see memory_cap.c. */
void tune_allocator(void);
/* Reusing large arrays too saves a twentieth of the time, for a third more memory. Not under a
 * tight cap. */
void allocator_keep_large_buffers(bool keeps);

/* Returns `items`, moved if need be, with room for `needed` of them. */
void *grow_array(void *items, size_t *capacity, size_t needed, size_t item_size)
    __attribute__((returns_nonnull));

/* Like qsort, but stable, and fast on what is nearly in order. */
void sort_array(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* A growable array. All zeroes is the empty array. */
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

#define VEC_RESERVE(vec, needed)                                                                   \
    ((vec).items = (vec).items && (size_t)(needed) <= (vec).capacity                               \
                       ? (vec).items                                                               \
                       : grow_array((vec).items, &(vec).capacity, (needed), sizeof *(vec).items))
#define VEC_PUSH(vec, ...)                                                                         \
    (VEC_RESERVE(vec, (vec).count + 1), (vec).items[(vec).count] = (__VA_ARGS__), (vec).count++)
/* A new item, to be filled in. That is faster than VEC_PUSH for one of many small fields. */
#define VEC_ADD(vec) (VEC_RESERVE(vec, (vec).count + 1), &(vec).items[(vec).count++])
#define VEC_LAST(vec) ((vec).items[(vec).count - 1])
#define VEC_SORT(vec, compare) sort_array((vec).items, (vec).count, sizeof *(vec).items, compare)
#define VEC_FREE(vec) (free((vec).items), (vec).items = NULL, (vec).count = (vec).capacity = 0)
#define VEC_EACH(item, vec)                                                                        \
    for (__auto_type(item) = (vec).items; (item) && (item) < (vec).items + (vec).count; (item)++)

/* How many items, from the first, meet a condition that holds for none after it has failed. */
#define VEC_PARTITION(item, vec, condition)                                                        \
    ({                                                                                             \
        size_t low_ = 0;                                                                           \
        for (size_t high_ = (vec).count; low_ < high_;) {                                          \
            size_t middle_ = low_ + (high_ - low_) / 2;                                            \
            __auto_type(item) = (vec).items + middle_;                                             \
            if (condition)                                                                         \
                low_ = middle_ + 1;                                                                \
            else                                                                                   \
                high_ = middle_;                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

/* Removes the items that fail a condition, keeping the order of the rest. */
#define VEC_KEEP(item, vec, condition)                                                             \
    do {                                                                                           \
        size_t kept_ = 0;                                                                          \
        VEC_EACH (item, vec)                                                                       \
            if (condition)                                                                         \
                (vec).items[kept_++] = *(item);                                                    \
        (vec).count = kept_;                                                                       \
    } while (0)

typedef VEC(char) byte_vec;
typedef VEC(int) int_vec;
typedef VEC(size_t) index_vec;
typedef VEC(int64_t) int64_vec;
typedef VEC(char *) string_vec;

/* Frees all but the first `count` strings. */
void string_vec_cut(string_vec *strings, size_t count);
/* Frees the strings and the array. */
void string_vec_free(string_vec *strings);
