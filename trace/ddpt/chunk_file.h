/* Finds the chunks of a rank file by their offsets, for a reader that jumps or comes back. */
#pragma once

#include <sys/stat.h>

#include "trace/format/rank_codec.h"

struct chunk_file {
    int descriptor;
    struct stat status; /* when it was opened; nothing past that size is read */
    size_t read_ahead;
    octet_vec window;
    off_t window_start;
    struct chunk_cursor cursor;
};

struct chunk_place {
    off_t start, end;
    uint32_t flags;
};

/* False with errno set. */
bool chunk_file_open(struct chunk_file *file, const char *path);
void chunk_file_close(struct chunk_file *file);

/* Valid until the next read. NULL if the file does not have them. */
const unsigned char *chunk_file_bytes(struct chunk_file *file, off_t offset, size_t count);

/* By the header alone. False unless a chunk seems to start there, and to fit in the file. */
bool chunk_file_peek(struct chunk_file *file, off_t offset, struct chunk_place *place);

/* Unpacks the chunk that starts there. False unless it is whole and intact. */
bool chunk_file_unpack(struct chunk_file *file, off_t offset, struct chunk_place *place);

/* Unpacks the first intact chunk that starts in [from, until). */
bool chunk_file_find(struct chunk_file *file, off_t from, off_t until, struct chunk_place *place);

/* Of the unpacked chunk. False at its end, or with the cursor's `malformed` set. */
bool chunk_file_next(struct chunk_file *file, struct record *record);
