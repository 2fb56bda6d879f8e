#include "base/tasks/pack.h"

void pack_bytes(struct pack *pack, void *bytes, size_t length)
{
    if (pack->out) {
        bytes_add(pack->out, (struct text){bytes, length});
    } else if (length > pack->in.length) {
        say("a message between processes is cut short; are they all the same ddptrace?");
        exit(1);
    } else if (length) {
        memcpy(bytes, pack->in.bytes, length);
        pack->in = text_after(pack->in, length);
    }
}

void *pack_array(struct pack *pack, void *items, size_t *count, size_t *capacity, size_t size)
{
    PACK(pack, *count);
    if (!pack->out) {
        *capacity = 0;
        items = *count ? grow_array(NULL, capacity, *count, size) : NULL;
    }
    if (items)
        pack_bytes(pack, items, *count * size);
    return items;
}

void pack_string(struct pack *pack, char **string)
{
    byte_vec bytes = {0};
    if (pack->out && *string)
        bytes = (byte_vec){*string, .count = strlen(*string) + 1};
    *string = PACK_VEC(pack, bytes);
}

void pack_strings(struct pack *pack, string_vec *strings)
{
    PACK_VEC(pack, *strings);
    VEC_EACH (string, *strings)
        pack_string(pack, string);
}

void pack_names(struct pack *pack, struct names *names)
{
    size_t capacity;
    PACK_VEC(pack, names->bytes);
    PACK_VEC(pack, names->ends);
    names->slots = pack_array(pack, names->slots, &names->slot_count, &capacity, sizeof(size_t));
}

void pack_warnings(struct pack *pack, string_vec *warnings)
{
    string_vec more = *warnings;
    pack_strings(pack, &more);
    if (pack->out)
        return;
    VEC_EACH (warning, more)
        VEC_PUSH(*warnings, *warning);
    free(more.items);
}

bool pack_outcome(struct pack *pack, bool succeeded, struct error *error)
{
    PACK(pack, succeeded);
    if (!succeeded)
        PACK(pack, *error);
    return succeeded;
}
