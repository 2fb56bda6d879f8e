/* Unpacks a stream of zstd, xz or bzip2, through libarchive. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Whether a file that starts so is packed with one of them. */
bool packing_is_known(struct text head);

/* Gives the next packed bytes, which stay valid until the next call; none at the end. */
struct packed_source {
    struct text (*next)(void *context);
    void *context;
};

enum unpack_status {
    UNPACK_FINE,
    UNPACK_STOPPED, /* what came before is right */
    UNPACK_CORRUPT, /* so even that may be wrong */
};

/* For a head whose packing is known. */
struct unpacker *unpacker_new(struct text head);

/* Sets `*count` to what it wrote, which is less only at the end or with an error. */
enum unpack_status unpacker_read(struct unpacker *unpacker, struct packed_source source,
                                 char *bytes, size_t *count, struct error *error);

void unpacker_free(struct unpacker *unpacker);
