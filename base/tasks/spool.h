/* Bytes that are written once, and then read back once and in order. All but the last block wait in
 * a spill, or in memory if that has no room. */
#pragma once

#include "base/tasks/spill.h"

struct spool_block {
    char *bytes; /* NULL if it is spilled */
    int64_t spilled_at;
    size_t length;
};

struct spool { /* set the first two; the rest starts as zeroes */
    struct spill *spill;
    size_t block_size;
    byte_vec tail; /* append to this, and call spool_settle wherever a block may end */
    VEC(struct spool_block) blocks;
    size_t taken;
};

/* Ends the block, however short. */
void spool_flush(struct spool *spool);

static inline void spool_settle(struct spool *spool)
{
    if (spool->tail.count >= spool->block_size)
        spool_flush(spool);
}

/* Frees `block`, and puts the next in its place. False after the last. */
bool spool_take(struct spool *spool, byte_vec *block);

static inline bool spool_is_empty(const struct spool *spool)
{
    return spool->taken == spool->blocks.count && spool->tail.count == 0;
}

void spool_free(struct spool *spool);
