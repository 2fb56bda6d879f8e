#include "trace/element_types.h"

#include "base/numbers.h"

int64_t element_type_size(struct text type)
{
    /* The first match counts, so longer names come before their parts. */
    static const struct {
        const char *part;
        int size;
    } types[] = {
        {"complexdouble", 16}, {"complexfloat", 8}, {"complexhalf", 4}, {"float8", 1},
        {"float16", 2},        {"half", 2},         {"short", 2},       {"double", 8},
        {"long", 8},           {"float", 4},        {"int", 4},         {"char", 1},
        {"byte", 1},           {"bool", 1},
    };
    char folded[64];
    text_fold_name(type, folded, sizeof folded);
    for (size_t i = 0; folded[0] && i < COUNT_OF(types); i++)
        if (strstr(folded, types[i].part))
            return types[i].size;
    return UNKNOWN;
}
