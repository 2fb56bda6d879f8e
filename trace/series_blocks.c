#include "trace/series_blocks.h"

/* An item is taken as words. Each is coded as its difference from the same word of the item before,
 * zigzag, seven bits to a byte. */
#define WORD sizeof(uint64_t)
#define MAX_CODE_OF_WORD 10

static uint64_t word_at(const char *bytes)
{
    return (uint64_t)series_time_at(bytes, 0);
}

static char *encode_items(char *code, const char *items, size_t count, size_t item_size)
{
    for (size_t at = 0; at < count * item_size; at += WORD) {
        uint64_t change =
            word_at(items + at) - (at < item_size ? 0 : word_at(items + at - item_size));
        uint64_t rest = change << 1 ^ (0 - (change >> 63));
        for (; rest >= 0x80; rest >>= 7)
            *code++ = (char)(rest | 0x80);
        *code++ = (char)rest;
    }
    return code;
}

static void encode_block(byte_vec *out, const struct series *series, const char *items,
                         size_t count)
{
    struct series_block block = {NO_INTERVAL, 0, (uint16_t)count, (uint16_t)(series - all_series)};
    for (size_t i = 0; i < count; i++)
        block.reach =
            interval_hull(block.reach, series_item_reach(series, items + i * series->item_size));
    VEC_RESERVE(*out,
                out->count + sizeof block + count * series->item_size / WORD * MAX_CODE_OF_WORD);
    char *header = out->items + out->count, *code = header + sizeof block;
    block.length = (uint32_t)(encode_items(code, items, count, series->item_size) - code);
    memcpy(header, &block, sizeof block);
    out->count += sizeof block + block.length;
}

void series_blocks_encode(byte_vec *out, const struct rank_summary *summary)
{
    EACH_SERIES (series) {
        const struct series_list *list = series_list_of(summary, series);
        for (size_t first = 0; first < list->count; first += MAX_BLOCK_ITEMS)
            encode_block(out, series, list->items + first * series->item_size,
                         (size_t)min64((int64_t)(list->count - first), MAX_BLOCK_ITEMS));
    }
}

struct series_block series_blocks_next(struct text *blocks)
{
    struct series_block block;
    memcpy(&block, blocks->bytes, sizeof block);
    *blocks = text_after(*blocks, sizeof block);
    return block;
}

void series_block_decode(const struct series_block *block, const char *code, char *items)
{
    size_t item_size = all_series[block->kind].item_size;
    const unsigned char *next = (const unsigned char *)code;
    for (size_t at = 0; at < block->count * item_size; at += WORD) {
        uint64_t zigzag = *next & 0x7f;
        for (int shift = 7; *next++ & 0x80; shift += 7)
            zigzag |= (uint64_t)(*next & 0x7f) << shift;
        uint64_t word = (zigzag >> 1 ^ (0 - (zigzag & 1))) +
                        (at < item_size ? 0 : word_at(items + at - item_size));
        memcpy(items + at, &word, sizeof word);
    }
}
