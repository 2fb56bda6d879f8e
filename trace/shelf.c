#include "trace/shelf.h"

#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"

#define BLOCKS_IN_STRETCH 64
/* Items are sorted before they are stored if a moment would lie in more blocks than this. */
#define MOST_OVERLAP 4

/* Some neighbouring items of one list. */
struct shelf_block {
    size_t list, count;
    int64_t offset;
    char *held; /* in place of the offset, if it could not be written */
    struct interval starts, keys;
    int64_t last_end;
};

/* Any VEC. Its count is of items, not bytes. */
struct __attribute__((may_alias)) any_vec {
    char *items;
    size_t count, capacity;
};

struct shelf shelf_make(size_t whole_size, size_t stretch_size)
{
    return (struct shelf){whole_size, stretch_size, .spill = SPILL_UNUSED};
}

void shelf_add(struct shelf *shelf, struct shelved_list list)
{
    VEC_PUSH(shelf->lists, list);
}

static int64_t field(const char *item, size_t offset)
{
    int64_t value;
    memcpy(&value, item + offset, sizeof value);
    return value;
}

static int64_t key_of(const struct shelved_list *list, const char *item)
{
    return list->key == NO_KEY ? 0 : field(item, list->key);
}

static struct shelf_block describe(const struct shelved_list *list, const char *items, size_t count)
{
    struct shelf_block block = {
        .count = count, .starts = NO_INTERVAL, .keys = NO_INTERVAL, .last_end = INT64_MIN};
    for (const char *item = items; count--; item += list->item_size) {
        interval_include(&block.starts, field(item, list->start));
        block.last_end = max64(block.last_end, field(item, list->end));
        if (key_of(list, item) > 0)
            interval_include(&block.keys, key_of(list, item));
    }
    return block;
}

/* Adds blocks for all of a list's items. Returns whether they overlap so much that every stretch
 * would read most of them. */
static bool add_blocks(struct shelf *shelf, const struct shelved_list *list)
{
    const struct any_vec *vec = list->vec;
    size_t most = shelf->stretch_size / BLOCKS_IN_STRETCH / list->item_size + 1;
    struct interval all = NO_INTERVAL;
    double covered = 0;
    for (size_t first = 0; first < vec->count; first += most) {
        struct shelf_block block = describe(list, vec->items + first * list->item_size,
                                            vec->count - first < most ? vec->count - first : most);
        block.list = (size_t)(list - shelf->lists.items);
        all = interval_hull(all, block.starts);
        covered += (double)block.starts.end - (double)block.starts.start;
        VEC_PUSH(shelf->blocks, block);
    }
    return vec->count && covered > MOST_OVERLAP * ((double)all.end - (double)all.start);
}

static void sort_by_start(const struct shelved_list *list)
{
    struct any_vec *vec = list->vec;
    VEC(struct {
        int64_t start;
        const char *item;
    }) order = {0};
    for (size_t i = 0; i < vec->count; i++) {
        __auto_type entry = VEC_ADD(order);
        entry->item = vec->items + i * list->item_size;
        entry->start = field(entry->item, list->start);
    }
    VEC_SORT(order, compare_int64);
    char *sorted = xmalloc(vec->count * list->item_size);
    for (size_t i = 0; i < order.count; i++)
        memcpy(sorted + i * list->item_size, order.items[i].item, list->item_size);
    VEC_FREE(order);
    free(vec->items);
    *vec = (struct any_vec){sorted, vec->count, vec->count};
}

static void store(struct shelf *shelf, const struct shelved_list *list)
{
    struct any_vec *vec = list->vec;
    size_t first = shelf->blocks.count;
    if (add_blocks(shelf, list)) {
        shelf->blocks.count = first;
        sort_by_start(list);
        add_blocks(shelf, list);
    }
    struct text bytes = {vec->items, 0};
    for (size_t i = first; i < shelf->blocks.count; i++) {
        struct shelf_block *block = &shelf->blocks.items[i];
        bytes = (struct text){bytes.bytes + bytes.length, block->count * list->item_size};
        block->offset = spill_put(&shelf->spill, bytes);
        if (block->offset < 0)
            block->held = memcpy(xmalloc(bytes.length), bytes.bytes, bytes.length);
    }
    vec->count = 0;
}

static void store_all(struct shelf *shelf, bool frees)
{
    VEC_EACH (list, shelf->lists) {
        store(shelf, list);
        if (frees)
            VEC_FREE(*(struct any_vec *)list->vec);
    }
    shelf->is_used = true;
}

void shelf_relieve(struct shelf *shelf)
{
    size_t size = 0;
    VEC_EACH (list, shelf->lists)
        size += ((const struct any_vec *)list->vec)->count * list->item_size;
    if (size > (shelf->is_used ? shelf->stretch_size : shelf->whole_size))
        store_all(shelf, !shelf->is_used);
}

void shelf_close(struct shelf *shelf)
{
    if (!shelf->is_used)
        return;
    store_all(shelf, true);
    VEC(struct {
        int64_t start;
        size_t size;
    }) order = {0};
    VEC_EACH (block, shelf->blocks) {
        __auto_type entry = VEC_ADD(order);
        entry->start = block->starts.start;
        entry->size = block->count * shelf->lists.items[block->list].item_size;
    }
    VEC_SORT(order, compare_int64);
    VEC_PUSH(shelf->cuts, INT64_MIN);
    size_t size = 0;
    VEC_EACH (entry, order) {
        if (size >= shelf->stretch_size && entry->start > VEC_LAST(shelf->cuts)) {
            VEC_PUSH(shelf->cuts, entry->start);
            size = 0;
        }
        size += entry->size;
    }
    VEC_PUSH(shelf->cuts, INT64_MAX);
    VEC_FREE(order);
}

static void read_block(struct shelf *shelf, const struct shelf_block *block, char *items)
{
    size_t size = block->count * shelf->lists.items[block->list].item_size;
    if (block->held) {
        memcpy(items, block->held, size);
    } else if (pread(shelf->spill.descriptor, items, size, block->offset) != (ssize_t)size) {
        say("cannot read back a temporary file");
        exit(1);
    }
}

static bool meet(struct interval a, struct interval b)
{
    return max64(a.start, b.start) <= min64(a.end, b.end);
}

static struct interval span_of(const struct shelf_block *block)
{
    return (struct interval){block->starts.start, max64(block->starts.end, block->last_end)};
}

static void load_block(struct shelf *shelf, const struct shelf_block *block, struct interval span)
{
    const struct shelved_list *list = &shelf->lists.items[block->list];
    struct any_vec *vec = list->vec;
    size_t size = list->item_size;
    vec->items = grow_array(vec->items, &vec->capacity, vec->count + block->count, size);
    char *item = vec->items + vec->count * size;
    read_block(shelf, block, item);
    if (interval_holds(span, block->starts.start) && interval_holds(span, block->starts.end)) {
        vec->count += block->count;
        return;
    }
    for (size_t i = 0; i < block->count; i++, item += size) {
        int64_t start = field(item, list->start);
        if (meet(span, (struct interval){start, max64(start, field(item, list->end))}))
            memmove(vec->items + vec->count++ * size, item, size);
    }
}

void shelf_load(struct shelf *shelf, unsigned kinds, struct interval span)
{
    VEC_EACH (list, shelf->lists)
        if (list->kind & kinds)
            ((struct any_vec *)list->vec)->count = 0;
    VEC_EACH (block, shelf->blocks)
        if (shelf->lists.items[block->list].kind & kinds && meet(span, span_of(block)))
            load_block(shelf, block, span);
}

/* Valid until the next call. */
static const char *items_of(struct shelf *shelf, const struct shelf_block *block)
{
    VEC_RESERVE(shelf->buffer, block->count * shelf->lists.items[block->list].item_size);
    read_block(shelf, block, shelf->buffer.items);
    return shelf->buffer.items;
}

struct interval shelf_keys_in(struct shelf *shelf, unsigned kinds, struct interval span)
{
    struct interval keys = NO_INTERVAL;
    VEC_EACH (block, shelf->blocks) {
        const struct shelved_list *list = &shelf->lists.items[block->list];
        if (!(list->kind & kinds) || !meet(span, span_of(block)))
            continue;
        if (interval_holds(span, block->starts.start) && interval_holds(span, block->starts.end)) {
            keys = interval_hull(keys, block->keys);
            continue;
        }
        const char *item = items_of(shelf, block);
        for (size_t i = 0; i < block->count; i++, item += list->item_size)
            if (key_of(list, item) > 0 && (interval_holds(span, field(item, list->start)) ||
                                           interval_holds(span, field(item, list->end))))
                interval_include(&keys, key_of(list, item));
    }
    return keys;
}

struct interval shelf_starts_of(struct shelf *shelf, unsigned kinds, struct interval keys)
{
    struct interval starts = NO_INTERVAL;
    VEC_EACH (block, shelf->blocks) {
        const struct shelved_list *list = &shelf->lists.items[block->list];
        if (!(list->kind & kinds) || !meet(keys, block->keys) ||
            (interval_holds(starts, block->starts.start) &&
             interval_holds(starts, block->starts.end)))
            continue;
        const char *item = items_of(shelf, block);
        for (size_t i = 0; i < block->count; i++, item += list->item_size)
            if (key_of(list, item) > 0 && interval_holds(keys, key_of(list, item)))
                interval_include(&starts, field(item, list->start));
    }
    return starts;
}

void shelf_free(struct shelf *shelf)
{
    VEC_EACH (block, shelf->blocks)
        free(block->held);
    VEC_FREE(shelf->blocks);
    VEC_FREE(shelf->lists);
    VEC_FREE(shelf->cuts);
    VEC_FREE(shelf->buffer);
    spill_close(&shelf->spill);
}
