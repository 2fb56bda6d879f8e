#include "base/tasks/pack.h"

static void require_bytes(const struct pack *pack, size_t count, size_t size)
{
    if (count > pack->in.length / size) {
        say("a message between processes is cut short; are they all the same ddptrace?");
        exit(1);
    }
}

static void pack_bytes(struct pack *pack, void *bytes, size_t length)
{
    if (pack->out) {
        bytes_add(pack->out, (struct text){bytes, length});
    } else if (length) {
        require_bytes(pack, length, 1);
        memcpy(bytes, pack->in.bytes, length);
        pack->in = text_after(pack->in, length);
    }
}

void pack_count(struct pack *pack, size_t *count)
{
    pack_bytes(pack, count, sizeof *count);
}

/* In one copy. A byte_vec stands for any VEC here, with items of `size` bytes. */
static void pack_plain_vec(struct pack *pack, byte_vec *vec, size_t size)
{
    pack_count(pack, &vec->count);
    if (!pack->out) {
        require_bytes(pack, vec->count, size);
        vec->capacity = 0;
        vec->items = vec->count ? grow_array(NULL, &vec->capacity, vec->count, size) : NULL;
    }
    if (vec->items)
        pack_bytes(pack, vec->items, vec->count * size);
}

/* For a VEC whose items are packed next. Unpacking makes them, as all zeroes. */
static void pack_vec_count(struct pack *pack, byte_vec *vec, size_t size)
{
    pack_count(pack, &vec->count);
    if (!pack->out) {
        require_bytes(pack, vec->count, 1);
        vec->capacity = vec->count;
        vec->items = vec->count ? xcalloc(vec->count, size) : NULL;
    }
}

void pack_byte_vec(struct pack *pack, byte_vec *bytes)
{
    pack_plain_vec(pack, bytes, 1);
}

void pack_string(struct pack *pack, char **string)
{
    byte_vec bytes = {0};
    if (pack->out && *string)
        bytes = (byte_vec){*string, .count = strlen(*string) + 1};
    pack_byte_vec(pack, &bytes);
    if (!pack->out)
        *string = bytes.items;
}

static bool has_only_numbers(const struct layout *layout)
{
    for (size_t i = 0; i < layout->field_count; i++)
        if (layout->fields[i].kind != FIELD_NUMBER)
            return false;
    return true;
}

static void clear_padding(const struct layout *layout, char *items, size_t count)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];
        size_t start = field->offset + field->size;
        size_t end = i + 1 < layout->field_count ? field[1].offset : layout->size;
        for (size_t item = 0; start < end && item < count; item++)
            memset(items + item * layout->size + start, 0, end - start);
    }
}

static void pack_struct_vec(struct pack *pack, byte_vec *vec, const struct layout *layout)
{
    if (has_only_numbers(layout)) {
        pack_plain_vec(pack, vec, layout->size);
        if (pack->out)
            clear_padding(layout, pack->out->items + pack->out->count - vec->count * layout->size,
                          vec->count);
        return;
    }
    pack_vec_count(pack, vec, layout->size);
    for (size_t i = 0; i < vec->count; i++)
        pack_struct(pack, layout, vec->items + i * layout->size);
}

/* `place` is that of any VEC. They all have the same members, but each is a type of its own. */
static void pack_vec(struct pack *pack, const struct field *field, void *place)
{
    byte_vec vec;
    memcpy(&vec, place, sizeof vec);
    if (field->kind == FIELD_NUMBERS) {
        pack_plain_vec(pack, &vec, field->item_size);
    } else if (field->kind == FIELD_STRUCTS) {
        pack_struct_vec(pack, &vec, field->layout());
    } else {
        pack_vec_count(pack, &vec, sizeof(char *));
        for (size_t i = 0; i < vec.count; i++)
            pack_string(pack, (char **)vec.items + i);
    }
    if (!pack->out)
        memcpy(place, &vec, sizeof vec);
}

static void pack_names(struct pack *pack, struct names *names)
{
    byte_vec slots = {(char *)names->slots, .count = names->slot_count};
    pack_byte_vec(pack, &names->bytes);
    pack_vec(pack, &(struct field){FIELD_NUMBERS, .item_size = sizeof(size_t)}, &names->ends);
    pack_plain_vec(pack, &slots, sizeof(size_t));
    if (!pack->out) {
        names->slots = (size_t *)slots.items;
        names->slot_count = slots.count;
        /* An empty name points somewhere too, or it would read as an absent one. */
        if (names_count(names))
            VEC_RESERVE(names->bytes, 1);
    }
}

void pack_struct(struct pack *pack, const struct layout *layout, void *value)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];
        void *place = (char *)value + field->offset;
        switch (field->kind) {
        case FIELD_NUMBER:
            pack_bytes(pack, place, field->size);
            break;
        case FIELD_STRING:
            pack_string(pack, place);
            break;
        case FIELD_NAMES:
            pack_names(pack, place);
            break;
        case FIELD_STRUCT:
            pack_struct(pack, field->layout(), place);
            break;
        case FIELD_NUMBERS:
        case FIELD_STRINGS:
        case FIELD_STRUCTS:
            pack_vec(pack, field, place);
            break;
        case FIELD_LOCAL:
            break;
        }
    }
}

void pack_warnings(struct pack *pack, string_vec *warnings)
{
    size_t count = warnings->count;
    pack_count(pack, &count);
    for (size_t i = 0; i < count; i++) {
        size_t index = pack->out ? i : VEC_PUSH(*warnings, NULL);
        pack_string(pack, &warnings->items[index]);
    }
}

bool pack_outcome(struct pack *pack, bool succeeded, struct error *error)
{
    pack_bytes(pack, &succeeded, sizeof succeeded);
    if (succeeded)
        return true;
    char *text = error->text;
    pack_string(pack, &text);
    if (!pack->out) {
        error_set(error, "%s", text ? text : "");
        free(text);
    }
    return false;
}
