/* The definitions of a recording, so that each of its parts can have those that it needs. A part
 * starts with the notes, GPUs, set-up calls and recent groups, and gets the rest on first use. */
#pragma once

#include "base/names.h"
#include "trace/format/rank_codec.h"

struct definition {
    int64_t id, time, last_use;
    int64_t *fields; /* and after them the text */
    uint32_t text_length;
    uint32_t part; /* the last that has it */
    uint8_t kind, field_count;
};

struct definition_list {
    VEC(struct definition) all; /* by id */
    size_t size;                /* about what they take in a file */
};

struct kept_definitions { /* set the first; the rest starts as zeroes */
    size_t share;         /* the bytes of a part's head for groups, and again for set-up calls */
    uint32_t part;
    struct definition_list lists[RECORD_KIND_LIMIT];
    struct names setup_keys;
    int64_vec setup_counts; /* by key */
};

/* Keeps it, and adds it to `out`. */
void kept_definitions_add(struct kept_definitions *kept, const struct record *given,
                          struct chunk_builder *out);

/* Adds to `out` what the event refers to, unless this part has it. */
void kept_definitions_use(struct kept_definitions *kept, const struct record *event,
                          struct chunk_builder *out);

/* Adds to `out` what a new part starts with. */
void kept_definitions_start_part(struct kept_definitions *kept, struct chunk_builder *out);

void kept_definitions_free(struct kept_definitions *kept);
