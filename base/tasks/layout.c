#include "base/tasks/layout.h"

#include "base/error.h"
#include "base/numbers.h"

/* A sum, as the linker decides the order of registration. */
static uint64_t sum_of_hashes;

uint64_t layout_hash(void)
{
    return sum_of_hashes;
}

static uint64_t hash_string(uint64_t hash, const char *string)
{
    return hash_bytes(hash, string, strlen(string) + 1);
}

void layout_register_text(const char *text)
{
    sum_of_hashes += hash_string(HASH_SEED, text);
}

void layout_register(const struct layout *layout)
{
    uint64_t hash = hash_number(hash_string(HASH_SEED, layout->name), layout->size);
    for (size_t i = 0, end = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];
        /* A field that is listed twice could hide a missing one from the compiler. */
        if (field->offset < end) {
            say("the layout of struct %s has %s out of order", layout->name, field->name);
            abort();
        }
        end = field->offset + field->size;
        const size_t numbers[] = {field->kind, field->offset, field->size, field->item_size};
        for (size_t k = 0; k < COUNT_OF(numbers); k++)
            hash = hash_number(hash, numbers[k]);
        hash = hash_string(hash, field->name);
        hash = hash_string(hash, field->layout ? field->layout()->name : "");
    }
    sum_of_hashes += hash;
}
