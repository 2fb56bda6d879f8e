/* Turns values into bytes and back, for another thread or another process of the same build. One
 * function describes a structure for both directions, so that the two cannot disagree. */
#pragma once

#include "base/error.h"
#include "base/names.h"

struct pack {
    byte_vec *out;  /* NULL when unpacking */
    struct text in; /* what is left to unpack */
};

void pack_bytes(struct pack *pack, void *bytes, size_t length);

/* Pointers in it come out stale, and must be packed next. */
#define PACK(pack, value) pack_bytes(pack, &(value), sizeof(value))

/* Unpacking allocates, and frees nothing that was there. */
#define PACK_VEC(pack, vec)                                                                        \
    ((vec).items =                                                                                 \
         pack_array(pack, (vec).items, &(vec).count, &(vec).capacity, sizeof *(vec).items))
void *pack_array(struct pack *pack, void *items, size_t *count, size_t *capacity, size_t size);

/* It may be NULL. */
void pack_string(struct pack *pack, char **string);
void pack_strings(struct pack *pack, string_vec *strings);
void pack_names(struct pack *pack, struct names *names);

/* Unpacking appends. */
void pack_warnings(struct pack *pack, string_vec *warnings);

/* Returns whether it succeeded, as packed. The error goes along only if not. */
bool pack_outcome(struct pack *pack, bool succeeded, struct error *error);
