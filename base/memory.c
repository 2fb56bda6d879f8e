#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sort.h"

#define HUGE_PAGE (2 << 20)

static void *or_exit(void *memory)
{
    if (!memory) {
        fputs("ddptrace: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

/* Faulting in a long run's arrays by small pages takes a sixth of the time. */
static void *with_huge_pages(void *memory, size_t size)
{
    if (size >= 2 * HUGE_PAGE) {
        size_t into_page = (uintptr_t)memory % (size_t)getpagesize();
        madvise((char *)memory - into_page, into_page + malloc_usable_size(memory), MADV_HUGEPAGE);
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return or_exit(calloc(count ? count : 1, size));
}

void *xmalloc(size_t size)
{
    return with_huge_pages(or_exit(malloc(size ? size : 1)), size);
}

char *xstrndup(const char *bytes, size_t length)
{
    char *copy = xcalloc(length + 1, 1);
    if (length)
        memcpy(copy, bytes, length);
    return copy;
}

char *xstrdup(const char *string)
{
    return xstrndup(string, strlen(string));
}

char *xformat(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_exit(length < 0 ? NULL : text);
}

void tune_allocator(void)
{
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 3 << 19);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
#endif
}

void *grow_array(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    size_t doubled = *capacity ? *capacity * 2 : 4;
    *capacity = needed > doubled ? needed : doubled;
    return with_huge_pages(or_exit(reallocarray(items, *capacity, item_size)),
                           *capacity * item_size);
}

void sort_array(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    /* The common sizes get code of their own, which moves items without a call. */
    if (size == 8)
        sort_inline(items, count, 8, compare);
    else if (size == 16)
        sort_inline(items, count, 16, compare);
    else
        sort_inline(items, count, size, compare);
}

void string_vec_cut(string_vec *strings, size_t count)
{
    while (strings->count > count)
        free(strings->items[--strings->count]);
}

void string_vec_free(string_vec *strings)
{
    VEC_EACH (string, *strings)
        free(*string);
    VEC_FREE(*strings);
}
