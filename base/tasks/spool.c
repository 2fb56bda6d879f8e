#include "base/tasks/spool.h"

void spool_flush(struct spool *spool)
{
    struct text tail = text_in(&spool->tail);
    if (tail.length == 0)
        return;
    int64_t spilled_at = spill_put(spool->spill, tail);
    VEC_PUSH(spool->blocks,
             (struct spool_block){spilled_at < 0 ? xstrndup(tail.bytes, tail.length) : NULL,
                                  spilled_at, tail.length});
    spool->tail.count = 0;
}

bool spool_take(struct spool *spool, byte_vec *block)
{
    VEC_FREE(*block);
    if (spool_is_empty(spool))
        return false;
    if (spool->taken == spool->blocks.count) {
        *block = spool->tail;
        spool->tail = (byte_vec){0};
        return true;
    }
    const struct spool_block *next = &spool->blocks.items[spool->taken++];
    *block = next->bytes ? (byte_vec){next->bytes, next->length, next->length}
                         : spill_take(spool->spill, next->spilled_at, next->length);
    return true;
}

void spool_free(struct spool *spool)
{
    while (spool->taken < spool->blocks.count)
        free(spool->blocks.items[spool->taken++].bytes);
    spool->taken = 0;
    VEC_FREE(spool->blocks);
    VEC_FREE(spool->tail);
}
