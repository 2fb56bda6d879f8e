#include "merger/window_warnings.h"

#include <ctype.h>
#include <inttypes.h>

#define STEM 4 /* letters; so units and plurals make no difference */

struct alike_warnings {
    char *first, *shown;
    size_t count;
};

static size_t shape_of(struct names *shapes, const char *warning)
{
    byte_vec shape = {0};
    size_t letters = 0;
    for (const char *at = warning; *at; at++) {
        letters = isalpha((unsigned char)*at) ? letters + 1 : 0;
        if (letters == STEM)
            bytes_add(&shape, (struct text){at + 1 - STEM, STEM});
    }
    size_t index = names_intern(shapes, text_in(&shape));
    VEC_FREE(shape);
    return index;
}

static void show(struct alike_warnings *alike, string_vec *warnings)
{
    char *text =
        ++alike->count == 1
            ? xformat("%s This is of one window of steps.", alike->first)
            : xformat("%s This is of one window of steps; the others have %zu more like it.",
                      alike->first, alike->count - 1);
    size_t at = 0;
    while (at < warnings->count &&
           (!alike->shown || strcmp(warnings->items[at], alike->shown) != 0))
        at++;
    if (at == warnings->count)
        VEC_PUSH(*warnings, NULL);
    free(warnings->items[at]);
    free(alike->shown);
    warnings->items[at] = xstrdup(text);
    alike->shown = text;
}

void window_warnings_merge(struct window_warnings *merged, string_vec *warnings, size_t first,
                           int64_t window)
{
    string_vec fresh = {0};
    for (size_t i = first; i < warnings->count; i++)
        VEC_PUSH(fresh, warnings->items[i]);
    warnings->count -= fresh.count;
    VEC_EACH (warning, fresh) {
        char *key = xformat("%" PRId64 " %s", window, *warning);
        size_t known = names_count(&merged->seen);
        bool is_new = names_intern(&merged->seen, text_of(key)) == known;
        free(key);
        if (!is_new)
            continue;
        size_t shape = shape_of(&merged->shapes, *warning);
        if (shape == merged->kept.count)
            VEC_PUSH(merged->kept, (struct alike_warnings){.first = xstrdup(*warning)});
        show(&merged->kept.items[shape], warnings);
    }
    string_vec_free(&fresh);
}

void window_warnings_free(struct window_warnings *merged)
{
    VEC_EACH (alike, merged->kept) {
        free(alike->first);
        free(alike->shown);
    }
    VEC_FREE(merged->kept);
    names_free(&merged->seen);
    names_free(&merged->shapes);
}
