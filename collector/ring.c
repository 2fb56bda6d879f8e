#include "collector/ring.h"

#include <string.h>

/* A slot is a header word, the time, the fields and the text. It never wraps: a padding slot
 * fills the end. The header is 0 until a writer has claimed the slot. */
#define WORD sizeof(uint64_t)
#define PADDING_KIND 0
#define FINISHED (UINT64_C(1) << 63)
enum {
    WORDS_BITS = 24,
    TEXT_BITS = 24,
    KIND_BITS = 8,
    FIELDS_BITS = 7
};
enum {
    WORDS_AT = 0,
    TEXT_AT = 24,
    KIND_AT = 48,
    FIELDS_AT = 56
};
#define PART(header, part) ((header) >> part##_AT & ((UINT64_C(1) << part##_BITS) - 1))

void ring_init(struct ring *ring, size_t size, struct detail_plan plan)
{
    /* A power of two, so that a position is a mask and not a division. */
    ring->capacity = 1;
    while (ring->capacity * 2 * WORD <= size - sizeof *ring)
        ring->capacity *= 2;
    ring->plan = plan;
    ring->exit_status = -1;
}

static uint64_t slot_words(size_t field_count, size_t text_length)
{
    return 2 + field_count + (text_length + WORD - 1) / WORD;
}

static uint64_t *claim(struct ring *ring, uint64_t words, uint64_t limit)
{
    uint64_t head, position, padding;
    do {
        /* The tail first: read after the head, it could have passed it. */
        uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
        head = atomic_load_explicit(&ring->head, memory_order_relaxed);
        position = head & (ring->capacity - 1);
        padding = position + words > ring->capacity ? ring->capacity - position : 0;
        if (head + padding + words - tail > limit)
            return NULL;
    } while (!atomic_compare_exchange_weak_explicit(&ring->head, &head, head + padding + words,
                                                    memory_order_relaxed, memory_order_relaxed));
    if (padding == 0)
        return &ring->data[position];
    __atomic_store_n(&ring->data[position], padding | FINISHED, __ATOMIC_RELEASE);
    return ring->data;
}

bool ring_write(struct ring *ring, int kind, int64_t time, const int64_t *fields,
                size_t field_count, const char *text, size_t text_length)
{
    /* Events leave an eighth free: a lost definition would cost every event that needs it. */
    uint64_t limit = ring->capacity - (record_is_definition(kind) ? 0 : ring->capacity / 8);
    uint64_t words = slot_words(field_count, text_length);
    uint64_t *slot = text_length <= RECORD_MAX_TEXT ? claim(ring, words, limit) : NULL;
    if (!slot) {
        atomic_fetch_add_explicit(&ring->lost[LOSS_BUFFER_FULL], 1, memory_order_relaxed);
        return false;
    }
    /* The reader cleared the next slots, so they are in its cache and not in ours. */
    for (int line = 1; line <= 2; line++)
        __builtin_prefetch(
            &ring->data[(slot - ring->data + words + 8 * line) & (ring->capacity - 1)], 1);
    uint64_t header = words << WORDS_AT | (uint64_t)text_length << TEXT_AT |
                      (uint64_t)kind << KIND_AT | (uint64_t)field_count << FIELDS_AT;
    __atomic_store_n(slot, header, __ATOMIC_RELAXED);
    slot[1] = (uint64_t)time;
    for (size_t i = 0; i < field_count; i++)
        slot[2 + i] = (uint64_t)fields[i];
    if (text_length)
        memcpy(slot + 2 + field_count, text, text_length);
    __atomic_store_n(slot, header | FINISHED, __ATOMIC_RELEASE);
    return true;
}

static bool is_valid(uint64_t header, uint64_t room)
{
    uint64_t words = PART(header, WORDS);
    if (words == 0 || words > room)
        return false;
    return PART(header, KIND) == PADDING_KIND ||
           (PART(header, KIND) < RECORD_KIND_LIMIT && PART(header, FIELDS) <= RECORD_MAX_FIELDS &&
            PART(header, TEXT) <= RECORD_MAX_TEXT &&
            words == slot_words(PART(header, FIELDS), PART(header, TEXT)));
}

static struct record record_in(const uint64_t *slot, uint64_t header)
{
    struct record record = {.kind = (int)PART(header, KIND),
                            .time = (int64_t)slot[1],
                            .field_count = PART(header, FIELDS),
                            .text = (const char *)(slot + 2 + PART(header, FIELDS)),
                            .text_length = PART(header, TEXT)};
    memcpy(record.fields, slot + 2, record.field_count * WORD);
    return record;
}

uint64_t ring_drain(struct ring_reader *reader, bool gone,
                    void (*accept)(void *context, struct record *record), void *context)
{
    struct ring *ring = reader->ring;
    uint64_t start = reader->tail, head = atomic_load(&ring->head);
    reader->corrupt |= head - start > reader->capacity;
    while (reader->tail < head && !reader->corrupt) {
        uint64_t position = reader->tail & (reader->capacity - 1), *slot = &ring->data[position];
        uint64_t header = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (!(header & FINISHED) && !gone)
            break;
        if (header == 0) { /* claimed but untouched, so all zeroes */
            reader->tail++;
            atomic_store(&ring->lost[LOSS_HOOK_FAILED], ring->lost[LOSS_HOOK_FAILED] | 1);
            continue;
        }
        reader->corrupt = !is_valid(header, reader->capacity - position);
        if (reader->corrupt)
            break;
        if (!(header & FINISHED)) {
            atomic_fetch_add(&ring->lost[LOSS_HOOK_FAILED], 1);
        } else if (PART(header, KIND) != PADDING_KIND) {
            struct record record = record_in(slot, header);
            accept(context, &record);
        }
        memset(slot, 0, PART(header, WORDS) * WORD);
        reader->tail += PART(header, WORDS);
        atomic_store_explicit(&ring->tail, reader->tail, memory_order_release);
    }
    return reader->tail - start;
}
