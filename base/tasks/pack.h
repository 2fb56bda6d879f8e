/* Turns values into bytes and back, for another thread or another process of the same build. Each
 * function works in both directions, so that the two cannot disagree. No pointer or padding is
 * sent. Unpacking allocates, and frees nothing that was there. */
#pragma once

#include "base/error.h"
#include "base/tasks/layout.h"

struct pack {
    byte_vec *out;  /* NULL when unpacking */
    struct text in; /* what is left to unpack */
};

/* Takes a pointer to a `struct tag` that has a LAYOUT. */
#define PACK(pack, tag, pointer)                                                                   \
    pack_struct(pack, tag##_layout(), _Generic(pointer, struct tag * : (pointer)))
void pack_struct(struct pack *pack, const struct layout *layout, void *value);

void pack_count(struct pack *pack, size_t *count);
void pack_byte_vec(struct pack *pack, byte_vec *bytes);

/* It may be NULL. */
void pack_string(struct pack *pack, char **string);

/* Unpacking appends. */
void pack_warnings(struct pack *pack, string_vec *warnings);

/* Returns whether it succeeded, as packed. The error goes along only if not. */
bool pack_outcome(struct pack *pack, bool succeeded, struct error *error);
