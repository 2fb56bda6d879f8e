/* A compact code for series, in blocks that can be decoded one by one. It is for processes of the
 * same build, and no file format. */
#pragma once

#include "trace/series_table.h"

#define MAX_BLOCK_ITEMS 512

struct series_block {
    struct interval reach; /* of all its items; see series_item_reach */
    uint32_t length;       /* of its code */
    uint16_t count, kind;
};

/* Appends a header and its code for each block. */
void series_blocks_encode(byte_vec *out, const struct rank_summary *summary);

/* Takes the next header off the front of `blocks`, where its code then stands. */
struct series_block series_blocks_next(struct text *blocks);

/* `items` has room for the block's count. */
void series_block_decode(const struct series_block *block, const char *code, char *items);
