#include "trace/nsight/range_names.h"

#include <ctype.h>

#include "base/numbers.h"

static bool is_in_list(char c)
{
    return c == '[' || c == ']' || c == ',' || c == ' ';
}

/* If `rest` starts with that field, takes its number or its lists of numbers. */
static bool take_field(struct text rest, const char *field, struct text *value)
{
    if (!text_starts(rest, field))
        return false;
    rest = text_after(rest, strlen(field));
    size_t length = 0;
    while (length < rest.length &&
           (isdigit((unsigned char)rest.bytes[length]) || is_in_list(rest.bytes[length])))
        length++;
    while (length && (rest.bytes[length - 1] == ',' || rest.bytes[length - 1] == ' '))
        length--;
    *value = (struct text){rest.bytes, length};
    return true;
}

struct range_name range_name_split(struct text text)
{
    struct range_name parts = {.name = text};
    const char *end = text.bytes + text.length;
    for (const char *at = text.bytes; (at = memchr(at, ',', (size_t)(end - at))); at++) {
        struct text rest = {at, (size_t)(end - at)};
        if (take_field(rest, ", seq = ", &parts.sequence) ||
            take_field(rest, ", op_id = ", &parts.id) ||
            take_field(rest, ", sizes = ", &parts.sizes))
            parts.name.length = (size_t)min64((int64_t)parts.name.length, at - text.bytes);
    }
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
