#include "trace/nsight/range_names.h"

#include <ctype.h>

#include "base/numbers.h"

/* Cuts the name before that field, and returns the run of those characters that follows it. */
static struct text take_field(struct text text, struct text *name, const char *field,
                              const char *characters)
{
    const char *at = memmem(text.bytes, text.length, field, strlen(field));
    if (!at)
        return (struct text){0};
    name->length = (size_t)min64((int64_t)name->length, at - text.bytes);
    struct text rest = text_after(text, (size_t)(at - text.bytes) + strlen(field));
    size_t length = 0;
    while (length < rest.length && strchr(characters, rest.bytes[length]))
        length++;
    while (length && strchr(", ", rest.bytes[length - 1]))
        length--;
    return (struct text){rest.bytes, length};
}

struct range_name range_name_split(struct text text)
{
    struct range_name parts = {.name = text};
    if (!text_has(text, " = "))
        return parts;
    parts.sequence = take_field(text, &parts.name, ", seq = ", "0123456789");
    parts.id = take_field(text, &parts.name, ", op_id = ", "0123456789");
    parts.sizes = take_field(text, &parts.name, ", sizes = ", "0123456789[], ");
    return parts;
}

int64_t range_name_step(struct text text)
{
    static const char *const words[] = {"profilerstep", "step",         "iter",      "iteration",
                                        "trainstep",    "trainingstep", "globalstep"};
    struct text name = range_name_split(text).name;
    size_t start = name.length;
    while (start && isdigit((unsigned char)name.bytes[start - 1]))
        start--;
    if (start == name.length)
        return UNKNOWN;
    char folded[16];
    text_fold_name((struct text){name.bytes, start}, folded, sizeof folded);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcmp(folded, words[i]) == 0 && !memchr(name.bytes, '(', start))
            return text_to_int(text_after(name, start));
    return UNKNOWN;
}
