#include "trace/format/rank_codec.h"

#include <string.h>
#include <zlib.h>

/* This runs on cores that the job could use. A large chunk means that records come very fast, so it
 * is compressed less. */
#define LARGE_CHUNK (64 << 10)
#define BEST_FAST_LEVEL 3

static void store_le(unsigned char *at, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (unsigned char)(value >> (8 * i));
}

static uint64_t load_le(const void *base, size_t offset, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)((const unsigned char *)base)[offset + i] << (8 * i);
    return value;
}

void bytes_append(octet_vec *out, const void *bytes, size_t length)
{
    VEC_RESERVE(*out, out->count + length);
    if (length)
        memcpy(out->items + out->count, bytes, length);
    out->count += length;
}

void rank_header_append(octet_vec *out)
{
    unsigned char header[RANK_FILE_HEADER_SIZE] = RANK_FILE_MAGIC;
    store_le(header + RANK_FILE_MAGIC_SIZE, RANK_FILE_VERSION, 4);
    bytes_append(out, header, sizeof header);
}

int64_t rank_header_version(const void *header)
{
    if (memcmp(header, RANK_FILE_MAGIC, RANK_FILE_MAGIC_SIZE) != 0)
        return -1;
    return (int64_t)load_le(header, RANK_FILE_MAGIC_SIZE, 4);
}

static void put_varint(octet_vec *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        VEC_PUSH(*out, (unsigned char)(value | 0x80));
    VEC_PUSH(*out, (unsigned char)value);
}

/* Differences wrap, so any two values have one. Zigzag keeps small negative ones short. */
static void put_difference(octet_vec *out, int64_t *last, uint64_t value)
{
    uint64_t difference = value - (uint64_t)*last;
    put_varint(out, difference << 1 ^ (0 - (difference >> 63)));
    *last = (int64_t)value;
}

void chunk_add(struct chunk_builder *chunk, const struct record *record)
{
    if (chunk->record_count++ == 0 && !chunk->time)
        chunk->time = record->time;
    put_varint(&chunk->raw, record->kind);
    put_varint(&chunk->raw, record->field_count << 1 | (record->text_length > 0));
    put_difference(&chunk->raw, &chunk->history.time[record->kind],
                   (uint64_t)record->time - (uint64_t)chunk->time);
    for (size_t i = 0; i < record->field_count; i++)
        put_difference(&chunk->raw, &chunk->history.fields[record->kind][i], record->fields[i]);
    if (record->text_length) {
        put_varint(&chunk->raw, record->text_length);
        bytes_append(&chunk->raw, record->text, record->text_length);
    }
}

static uint32_t checksum(const unsigned char *chunk)
{
    return crc32(crc32(0, chunk, CHUNK_CRC), chunk + CHUNK_HEADER_SIZE,
                 load_le(chunk, CHUNK_PACKED_SIZE, 4));
}

void chunk_pack(const struct chunk_builder *chunk, uint32_t flags, octet_vec *out)
{
    uLongf packed_size = compressBound(chunk->raw.count);
    VEC_RESERVE(*out, out->count + CHUNK_HEADER_SIZE + packed_size);
    unsigned char *header = out->items + out->count;
    compress2(header + CHUNK_HEADER_SIZE, &packed_size, chunk->raw.items, chunk->raw.count,
              chunk->raw.count < LARGE_CHUNK ? BEST_FAST_LEVEL : Z_BEST_SPEED);
    store_le(header, load_le(CHUNK_MAGIC, 0, CHUNK_MAGIC_SIZE), CHUNK_MAGIC_SIZE);
    store_le(header + CHUNK_FLAGS, flags, 4);
    store_le(header + CHUNK_PACKED_SIZE, packed_size, 4);
    store_le(header + CHUNK_RAW_SIZE, chunk->raw.count, 4);
    store_le(header + CHUNK_TIME, chunk->time, 8);
    store_le(header + CHUNK_CRC, checksum(header), 4);
    out->count += CHUNK_HEADER_SIZE + packed_size;
}

void chunk_clear(struct chunk_builder *chunk)
{
    chunk->raw.count = chunk->record_count = 0;
    chunk->time = 0;
    memset(&chunk->history, 0, sizeof chunk->history);
}

size_t chunk_size(const void *header)
{
    uint64_t packed_size = load_le(header, CHUNK_PACKED_SIZE, 4);
    if (memcmp(header, CHUNK_MAGIC, CHUNK_MAGIC_SIZE) != 0 || packed_size > CHUNK_MAX_SIZE ||
        load_le(header, CHUNK_RAW_SIZE, 4) > CHUNK_MAX_SIZE)
        return 0;
    return CHUNK_HEADER_SIZE + packed_size;
}

static bool chunk_is_intact(const void *chunk)
{
    return checksum(chunk) == load_le(chunk, CHUNK_CRC, 4);
}

static int64_t chunk_time(const void *header)
{
    return (int64_t)load_le(header, CHUNK_TIME, 8);
}

bool chunk_unpack(struct chunk_cursor *cursor, const void *chunk)
{
    cursor->raw.count = cursor->at = 0;
    cursor->malformed = false;
    if (!chunk_is_intact(chunk))
        return false;
    uLongf raw_size = load_le(chunk, CHUNK_RAW_SIZE, 4);
    VEC_RESERVE(cursor->raw, raw_size);
    int result = uncompress(cursor->raw.items, &raw_size, (const Bytef *)chunk + CHUNK_HEADER_SIZE,
                            load_le(chunk, CHUNK_PACKED_SIZE, 4));
    if (result == Z_MEM_ERROR)
        out_of_memory();
    if (result != Z_OK)
        return false;
    cursor->raw.count = raw_size;
    cursor->time = chunk_time(chunk);
    memset(&cursor->history, 0, sizeof cursor->history);
    return true;
}

struct record chunk_as_nested(const struct chunk_builder *chunk, int kind)
{
    return (struct record){kind, chunk->time, .text = (const char *)chunk->raw.items,
                           .text_length = chunk->raw.count};
}

void chunk_open_nested(struct chunk_cursor *cursor, const struct record *outer)
{
    *cursor = (struct chunk_cursor){cursor->raw, .time = outer->time};
    cursor->raw.count = 0;
    bytes_append(&cursor->raw, outer->text, outer->text_length);
}

static uint64_t get_varint(struct chunk_cursor *cursor)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && cursor->at < cursor->raw.count; shift += 7) {
        unsigned char byte = cursor->raw.items[cursor->at++];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->malformed = true;
    return 0;
}

static uint64_t get_difference(struct chunk_cursor *cursor, int64_t *last)
{
    uint64_t zigzag = get_varint(cursor);
    uint64_t value = (uint64_t)*last + (zigzag >> 1 ^ (0 - (zigzag & 1)));
    *last = (int64_t)value;
    return value;
}

bool chunk_next(struct chunk_cursor *cursor, struct record *record)
{
    if (cursor->malformed || cursor->at == cursor->raw.count)
        return false;
    uint64_t kind = get_varint(cursor), shape = get_varint(cursor);
    if (kind >= RECORD_KIND_LIMIT || shape >> 1 > RECORD_MAX_FIELDS) {
        cursor->malformed = true;
        return false;
    }
    *record = (struct record){.kind = (int)kind, .field_count = shape >> 1};
    record->time = (int64_t)(get_difference(cursor, &cursor->history.time[kind]) + cursor->time);
    for (size_t i = 0; i < record->field_count; i++)
        record->fields[i] = (int64_t)get_difference(cursor, &cursor->history.fields[kind][i]);
    if (shape & 1) {
        record->text_length = get_varint(cursor);
        record->text = (const char *)cursor->raw.items + cursor->at;
        if (record->text_length > cursor->raw.count - cursor->at)
            cursor->malformed = true;
        else
            cursor->at += record->text_length;
    }
    return !cursor->malformed;
}
