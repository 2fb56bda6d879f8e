/* A string table: each distinct run of bytes gets the next index, from 0. */
#pragma once

#include "base/text.h"

struct names { /* all zeroes is the empty table */
    byte_vec bytes;
    index_vec ends;
    size_t *slots; /* index + 1, or 0 for a free slot */
    size_t slot_count;
};

size_t names_intern(struct names *names, struct text name);

#define NO_SUCH_NAME SIZE_MAX
size_t names_find(const struct names *names, struct text name);

/* Valid until the next names_intern. */
static inline struct text names_get(const struct names *names, size_t index)
{
    size_t begin = index ? names->ends.items[index - 1] : 0;
    return (struct text){names->bytes.items + begin, names->ends.items[index] - begin};
}

static inline size_t names_count(const struct names *names)
{
    return names->ends.count;
}

void names_free(struct names *names);
