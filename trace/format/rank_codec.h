/* Records to chunks and back. No file handling. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "trace/format/rank_format.h"

typedef VEC(unsigned char) octet_vec;

void bytes_append(octet_vec *out, const void *bytes, size_t length);

struct chunk_builder { /* all zeroes is an empty chunk */
    octet_vec raw;
    size_t record_count;
    int64_t time; /* of the first record, unless it is set before that */
    struct record_history history;
};

void rank_header_append(octet_vec *out);

/* The format version in the first RANK_FILE_HEADER_SIZE bytes, or -1 for another kind of file. */
int64_t rank_header_version(const void *header);

void chunk_add(struct chunk_builder *chunk, const struct record *record);

/* Appends the finished chunk to `out`. The builder keeps its records until chunk_clear. */
void chunk_pack(const struct chunk_builder *chunk, uint32_t flags, octet_vec *out);
void chunk_clear(struct chunk_builder *chunk);

/* The size of the chunk that these CHUNK_HEADER_SIZE bytes announce, or 0 if they are no header. */
size_t chunk_size(const void *header);

struct chunk_cursor { /* starts as all zeroes; free `raw` when done */
    octet_vec raw;
    size_t at;
    int64_t time;
    bool malformed;
    struct record_history history;
};

/* Points the cursor at a whole chunk's first record. False if the chunk is damaged. */
bool chunk_unpack(struct chunk_cursor *cursor, const void *chunk);

/* Points the cursor at the records in another's text, which are encoded as a chunk's. */
void chunk_open_nested(struct chunk_cursor *cursor, const struct record *outer);

/* The record that holds the builder's as its text. */
struct record chunk_as_nested(const struct chunk_builder *chunk, int kind);

/* False at the end of the chunk, or with `malformed` set. */
bool chunk_next(struct chunk_cursor *cursor, struct record *record);
