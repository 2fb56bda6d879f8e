#include "base/names.h"

static size_t *find_slot(const struct names *names, struct text name)
{
    size_t mask = names->slot_count - 1;
    for (size_t at = text_hash(name, 0) & mask;; at = (at + 1) & mask) {
        if (names->slots[at] == 0 || text_equals(names_get(names, names->slots[at] - 1), name))
            return &names->slots[at];
    }
}

static void grow_slots(struct names *names)
{
    free(names->slots);
    names->slot_count = names->slot_count ? names->slot_count * 2 : 16;
    names->slots = xcalloc(names->slot_count, sizeof *names->slots);
    for (size_t i = 0; i < names_count(names); i++)
        *find_slot(names, names_get(names, i)) = i + 1;
}

size_t names_intern(struct names *names, struct text name)
{
    if (names_count(names) * 2 >= names->slot_count)
        grow_slots(names);
    size_t *slot = find_slot(names, name);
    if (*slot == 0) {
        bytes_add(&names->bytes, name);
        VEC_PUSH(names->ends, names->bytes.count);
        *slot = names_count(names);
    }
    return *slot - 1;
}

void names_free(struct names *names)
{
    free(names->bytes.items);
    free(names->ends.items);
    free(names->slots);
    *names = (struct names){0};
}

size_t names_find(const struct names *names, struct text name)
{
    return names->slot_count ? *find_slot(names, name) - 1 : NO_SUCH_NAME;
}
