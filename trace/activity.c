#include "trace/activity.h"

#define LONGEST_NAME 1024

const char *total_kind_name(enum total_kind kind)
{
    static const char *const names[] = {TOTAL_KINDS(AS_NAME)};
    return names[kind];
}

struct text activity_name(const struct activity *activity, uint32_t name)
{
    return text_after(names_get(&activity->names, name), 1);
}

uint32_t activity_intern(struct activity *activity, enum total_kind kind, struct text name)
{
    char key[1 + LONGEST_NAME];
    size_t length = name.length < LONGEST_NAME ? name.length : LONGEST_NAME;
    key[0] = (char)kind;
    if (length)
        memcpy(key + 1, name.bytes, length);
    return (uint32_t)names_intern(&activity->names, (struct text){key, 1 + length});
}

void activity_free(struct activity *activity)
{
    free(activity->work.items);
    free(activity->copies.items);
    free(activity->input.items);
    free(activity->garbage_collection.items);
    free(activity->device_waits.items);
    free(activity->totals.items);
    names_free(&activity->names);
}
