#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sort.h"

#define HUGE_PAGE (2 << 20)

static const char *_Atomic own_advice = "";

void out_of_memory_advise(const char *advice)
{
    own_advice = advice;
}

/* exit would flush half a result, while other threads still write to it. */
void out_of_memory(void)
{
    static atomic_flag is_leaving = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_leaving))
        pause();
    fprintf(stderr, "ddptrace: out of memory%s\n", own_advice);
    quick_exit(1);
}

static void *or_exit(void *memory)
{
    if (!memory)
        out_of_memory();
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

struct memory_stream {
    char **text;
    size_t *length, capacity;
};

static ssize_t append_to_stream(void *cookie, const char *bytes, size_t count)
{
    struct memory_stream *stream = cookie;
    *stream->text = grow_array(*stream->text, &stream->capacity, *stream->length + count + 1, 1);
    memcpy(*stream->text + *stream->length, bytes, count);
    *stream->length += count;
    (*stream->text)[*stream->length] = 0;
    return (ssize_t)count;
}

static int close_stream(void *cookie)
{
    free(cookie);
    return 0;
}

FILE *xopen_memstream(char **text, size_t *length)
{
    struct memory_stream *stream = xmalloc(sizeof *stream);
    *stream = (struct memory_stream){text, length, 1};
    *text = xstrdup("");
    *length = 0;
    return or_exit(fopencookie(
        stream, "w", (cookie_io_functions_t){.write = append_to_stream, .close = close_stream}));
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
