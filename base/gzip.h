/* Reads and writes gzip. ISA-L inflates where it is installed, and otherwise zlib does. */
#pragma once

#include "base/text.h"

/* False too if DDPTRACE_GZIP is "zlib". */
bool gzip_has_isal(void);

struct inflater;

struct inflate_buffers {
    char *in, *in_end, *out, *out_end;
    bool is_known_sound; /* so checksums may be skipped */
};

enum inflate_status {
    INFLATE_GOING, /* it has run out of input or of room */
    INFLATE_ENDED, /* one member did; the next call starts another */
    INFLATE_CORRUPT,
};

struct inflater *inflater_new(bool uses_isal);
/* Advances `in` and `out`. */
enum inflate_status inflater_run(struct inflater *inflater, struct inflate_buffers *buffers);
void inflater_free(struct inflater *inflater);

/* What a gzip member's trailer says of its text. */
struct gzip_sum {
    uint64_t length, crc;
};

/* Pieces that are deflated apart, on any thread, join into one member: the header, the pieces,
 * and the trailer for the sum of their sums. */
void gzip_add_header(byte_vec *out);
struct gzip_sum gzip_add_piece(byte_vec *out, struct text text);
struct gzip_sum gzip_sum_join(struct gzip_sum first, struct gzip_sum second);
void gzip_add_trailer(byte_vec *out, struct gzip_sum sum);
