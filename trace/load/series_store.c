#include "trace/load/series_store.h"

#include "base/tasks/spill.h"
#include "trace/series_blocks.h"

/* Readings are at most this far apart, and what lies between two is worked out from both. */
#define READING_GAP SECOND

struct stored_block {
    struct series_block header;
    const char *code; /* NULL if it is spilled */
    int64_t spilled_at;
};

struct entry {
    VEC(struct stored_block) blocks[SERIES_KIND_COUNT];
    size_t counts[SERIES_KIND_COUNT];
    struct series_ids ids;
};

struct series_store {
    VEC(struct entry) entries;
    string_vec held; /* the pieces that are in memory */
    size_t size;
    struct spill spill;
};

struct series_store *series_store_new(void)
{
    struct series_store *store = xcalloc(1, sizeof *store);
    store->spill = SPILL_UNUSED;
    return store;
}

void series_store_free(struct series_store *store)
{
    if (!store)
        return;
    VEC_EACH (entry, store->entries) {
        for (enum series_kind kind = 0; kind < SERIES_KIND_COUNT; kind++)
            VEC_FREE(entry->blocks[kind]);
        series_ids_free(&entry->ids);
    }
    VEC_FREE(store->entries);
    string_vec_free(&store->held);
    spill_close(&store->spill);
    free(store);
}

void series_store_add(struct series_store *store, size_t *stored, struct text blocks)
{
    if (blocks.length == 0)
        return;
    *stored = *stored ? *stored : VEC_PUSH(store->entries, (struct entry){0}) + 1;
    struct entry *entry = &store->entries.items[*stored - 1];
    /* A run that fits a window needs no disk. */
    int64_t spilled_at = store->size > series_window_size() ? spill_put(&store->spill, blocks) : -1;
    if (spilled_at < 0) {
        VEC_PUSH(store->held, memcpy(xmalloc(blocks.length), blocks.bytes, blocks.length));
        blocks.bytes = VEC_LAST(store->held);
    }
    for (struct text rest = blocks; rest.length;) {
        struct series_block header = series_blocks_next(&rest);
        VEC_PUSH(entry->blocks[header.kind],
                 (struct stored_block){header, spilled_at < 0 ? rest.bytes : NULL,
                                       spilled_at + (rest.bytes - blocks.bytes)});
        entry->counts[header.kind] += header.count;
        store->size += header.count * all_series[header.kind].item_size;
        rest = text_after(rest, header.length);
    }
}

void series_store_take(struct series_store *store, struct rank_summary *summary)
{
    byte_vec blocks = {0};
    series_blocks_encode(&blocks, summary);
    series_free(summary);
    series_store_add(store, &summary->sources.items->stored, text_in(&blocks));
    VEC_FREE(blocks);
}

void series_store_set_ids(struct series_store *store, size_t stored, struct series_ids ids)
{
    store->entries.items[stored - 1].ids = ids;
}

size_t series_store_size(const struct series_store *store)
{
    return store->size;
}

static const struct entry *entry_of(const struct series_store *store,
                                    const struct trace_source *source)
{
    static const struct entry none;
    return source->stored ? &store->entries.items[source->stored - 1] : &none;
}

size_t series_store_count(const struct series_store *store, const struct rank_summary *summary,
                          enum series_kind kind)
{
    size_t count = series_list_of(summary, &all_series[kind])->count;
    VEC_EACH (source, summary->sources)
        count += entry_of(store, source)->counts[kind];
    return count;
}

static void decode(const struct series_store *store, const struct stored_block *block, char *items)
{
    char *read = block->code ? NULL : xmalloc(block->header.length);
    if (read)
        spill_read(&store->spill, block->spilled_at, block->header.length, read);
    series_block_decode(&block->header, read ? read : block->code, items);
    free(read);
}

int64_t series_store_start_of(const struct series_store *store, const struct rank_summary *summary,
                              enum series_kind kind, size_t index)
{
    const struct series *series = &all_series[kind];
    VEC_EACH (source, summary->sources) {
        VEC_EACH (block, entry_of(store, source)->blocks[kind]) {
            if (index >= block->header.count) {
                index -= block->header.count;
                continue;
            }
            char *items = xmalloc(block->header.count * series->item_size);
            decode(store, block, items);
            int64_t start = series_time_at(items + index * series->item_size, series->start);
            free(items);
            return start;
        }
    }
    return INT64_MAX;
}

static bool overlap(struct interval a, struct interval b)
{
    return a.end >= b.start && a.start <= b.end;
}

static void load_block(const struct series_store *store, const struct stored_block *block,
                       const struct series_query *query, struct series_list *list)
{
    const struct series *series = &all_series[block->header.kind];
    size_t size = series->item_size, count = block->header.count;
    list->items = grow_array(list->items, &list->capacity, list->count + count, size);
    char *items = list->items + list->count * size;
    decode(store, block, items);
    if (!query->keeps && block->header.reach.start >= query->span.start &&
        block->header.reach.end <= query->span.end) {
        list->count += count;
        return;
    }
    for (const char *item = items; item < items + count * size; item += size)
        if (overlap(series_item_reach(series, item), query->span) &&
            (!query->keeps || query->keeps(query->context, block->header.kind, item)))
            memmove(list->items + list->count++ * size, item, size);
}

static void load_series(const struct series_store *store, const struct entry *entry,
                        enum series_kind kind, struct series_query query, struct rank_summary *into)
{
    if (kind == SERIES_HOST_READINGS || kind == SERIES_GPU_SAMPLES)
        query.span = (struct interval){max64(query.span.start, -MAX_TIME) - READING_GAP,
                                       min64(query.span.end, MAX_TIME) + READING_GAP};
    struct series_list *list = series_list_of(into, &all_series[kind]);
    VEC_EACH (block, entry->blocks[kind])
        if (overlap(block->header.reach, query.span))
            load_block(store, block, &query, list);
    /* Thousands of ranks would each keep the room that a block needed. */
    if (list->count < list->capacity) {
        size_t size = list->count * all_series[kind].item_size;
        char *items = realloc(list->items, size + 1);
        *list = items ? (struct series_list){items, list->count, list->count} : *list;
    }
}

void series_store_load(const struct series_store *store, const struct rank_summary *summary,
                       const struct series_query *query, struct rank_summary *into)
{
    VEC_EACH (source, summary->sources) {
        const struct entry *entry = entry_of(store, source);
        struct rank_summary piece = {0};
        for (enum series_kind kind = 0; kind < SERIES_KIND_COUNT; kind++)
            if (query->kinds >> kind & 1)
                load_series(store, entry, kind, *query, &piece);
        series_renumber(&piece, &entry->ids);
        series_move(into, &piece);
    }
    series_sort(into);
}
