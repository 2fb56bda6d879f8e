/* Walks the records of a rank file, past any damage. */
#pragma once

#include "base/input.h"
#include "trace/format/rank_codec.h"

struct rank_scanner {
    struct input input;
    struct chunk_cursor chunk;
    size_t records;
    size_t damaged_bytes; /* passed over, as they belong to no intact chunk */
};

bool rank_scanner_open(struct rank_scanner *scanner, const char *path, struct error *error);

/* The record's text is valid until the next call. */
bool rank_scanner_next(struct rank_scanner *scanner, struct record *record);
void rank_scanner_close(struct rank_scanner *scanner);

/* When the last intact chunk began, found without reading the whole file; or UNKNOWN. */
int64_t rank_scanner_last_time(const char *path);
