#include "base/tasks/sorter.h"

#include "base/numbers.h"
#include "base/sort.h"

/* So many runs are merged at once. A block of each then takes as much memory as one run does. */
#define FAN_IN 64

/* In a run, each comes before its bytes. */
struct entry {
    int64_t parts[3];
    uint32_t length;
    uint32_t place; /* in the sorter's `bytes`; in a run, the group */
};
typedef VEC(struct entry) entry_vec;

struct run {
    struct spool spool;
    int level; /* how often its records have been merged */
    byte_vec block;
    size_t at;
    struct sorted_record head;
};

struct sorter {
    struct spill *spill;
    size_t run_size;
    /* The records that are in no run yet. */
    VEC(entry_vec) groups;
    byte_vec bytes;
    size_t size;
    size_t group, taken; /* while they are read */
    struct sorted_record record;

    VEC(struct run) runs;   /* oldest first */
    VEC(struct run *) heap; /* of those being merged; the first has the least head */
    bool is_reading;
};

struct sorter *sorter_new(struct spill *spill, size_t run_size)
{
    struct sorter *sorter = xmalloc(sizeof *sorter);
    *sorter = (struct sorter){.spill = spill, .run_size = min64((int64_t)run_size, INT32_MAX)};
    return sorter;
}

ALWAYS_INLINE int compare_parts(const int64_t *left, const int64_t *right)
{
    return left[0] != right[0]   ? (left[0] < right[0] ? -1 : 1)
           : left[1] != right[1] ? (left[1] < right[1] ? -1 : 1)
                                 : COMPARE(left[2], right[2]);
}

ALWAYS_INLINE int by_parts(const void *a, const void *b)
{
    return compare_parts(((const struct entry *)a)->parts, ((const struct entry *)b)->parts);
}

ALWAYS_INLINE bool comes_first(const struct run *left, const struct run *right)
{
    if (left->head.key.group != right->head.key.group)
        return left->head.key.group < right->head.key.group;
    int order = compare_parts(left->head.key.parts, right->head.key.parts);
    return order ? order < 0 : left < right;
}

ALWAYS_INLINE struct entry entry_of(const int64_t *parts, size_t length, size_t place)
{
    return (struct entry){{parts[0], parts[1], parts[2]}, (uint32_t)length, (uint32_t)place};
}

ALWAYS_INLINE struct sorted_record record_of(const struct entry *entry, size_t group,
                                             const char *bytes)
{
    return (struct sorted_record){
        {(uint32_t)group, {entry->parts[0], entry->parts[1], entry->parts[2]}},
        {bytes, entry->length}};
}

ALWAYS_INLINE void run_add(struct run *run, const struct sorted_record *record)
{
    struct entry entry = entry_of(record->key.parts, record->bytes.length, record->key.group);
    bytes_add(&run->spool.tail, (struct text){(const char *)&entry, sizeof entry});
    bytes_add(&run->spool.tail, record->bytes);
    spool_settle(&run->spool);
}

static bool run_advance(struct run *run)
{
    struct entry entry;
    if (run->at == run->block.count) {
        run->at = 0;
        if (!spool_take(&run->spool, &run->block))
            return false;
    }
    const char *start = run->block.items + run->at;
    memcpy(&entry, start, sizeof entry);
    run->head = record_of(&entry, entry.place, start + sizeof entry);
    run->at += sizeof entry + entry.length;
    return true;
}

static void drop_runs(struct sorter *sorter, size_t first)
{
    for (; sorter->runs.count > first; sorter->runs.count--) {
        spool_free(&VEC_LAST(sorter->runs).spool);
        VEC_FREE(VEC_LAST(sorter->runs).block);
    }
}

static void sift_down(struct sorter *sorter, size_t at)
{
    struct run **heap = sorter->heap.items;
    for (size_t child; (child = 2 * at + 1) < sorter->heap.count; at = child) {
        child += child + 1 < sorter->heap.count && comes_first(heap[child + 1], heap[child]);
        if (comes_first(heap[at], heap[child]))
            return;
        struct run *moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

/* These two return the least record, or NULL. */
static const struct sorted_record *begin_merge(struct sorter *sorter, size_t first_run)
{
    for (size_t i = first_run; i < sorter->runs.count; i++)
        if (run_advance(&sorter->runs.items[i]))
            VEC_PUSH(sorter->heap, &sorter->runs.items[i]);
    for (size_t at = sorter->heap.count / 2; at--;)
        sift_down(sorter, at);
    return sorter->heap.count ? &sorter->heap.items[0]->head : NULL;
}

static const struct sorted_record *advance_merge(struct sorter *sorter)
{
    if (sorter->heap.count && !run_advance(sorter->heap.items[0]))
        sorter->heap.items[0] = sorter->heap.items[--sorter->heap.count];
    sift_down(sorter, 0);
    return sorter->heap.count ? &sorter->heap.items[0]->head : NULL;
}

static void sort_entries(struct sorter *sorter)
{
    VEC_EACH (entries, sorter->groups)
        VEC_SORT_INLINE(*entries, by_parts);
    sorter->group = sorter->taken = 0;
}

ALWAYS_INLINE const struct sorted_record *next_entry(struct sorter *sorter)
{
    for (; sorter->group < sorter->groups.count; sorter->group++, sorter->taken = 0) {
        entry_vec *entries = &sorter->groups.items[sorter->group];
        if (sorter->taken < entries->count) {
            const struct entry *entry = &entries->items[sorter->taken++];
            sorter->record = record_of(entry, sorter->group, sorter->bytes.items + entry->place);
            return &sorter->record;
        }
        VEC_FREE(*entries);
    }
    return NULL;
}

static struct run run_of_entries(struct sorter *sorter)
{
    struct run run = {.spool = {sorter->spill, .block_size = sorter->run_size / FAN_IN}};
    sort_entries(sorter);
    for (const struct sorted_record *next; (next = next_entry(sorter));)
        run_add(&run, next);
    sorter->bytes.count = sorter->size = 0;
    return run;
}

static struct run run_of_runs(struct sorter *sorter, size_t first)
{
    struct run run = {.spool = {sorter->spill, .block_size = sorter->run_size / FAN_IN},
                      .level = sorter->runs.items[first].level + 1};
    for (const struct sorted_record *next = begin_merge(sorter, first); next;
         next = advance_merge(sorter))
        run_add(&run, next);
    drop_runs(sorter, first);
    return run;
}

static void spill_run(struct sorter *sorter, struct run run)
{
    spool_flush(&run.spool);
    VEC_FREE(run.spool.tail);
    VEC_PUSH(sorter->runs, run);
    size_t count = sorter->runs.count;
    if (count >= FAN_IN && sorter->runs.items[count - FAN_IN].level == run.level)
        spill_run(sorter, run_of_runs(sorter, count - FAN_IN));
}

void sorter_add(struct sorter *sorter, const struct sort_key *key, struct text bytes)
{
    if (sorter->size >= sorter->run_size)
        spill_run(sorter, run_of_entries(sorter));
    while (sorter->groups.count <= key->group)
        VEC_PUSH(sorter->groups, (entry_vec){0});
    entry_vec *entries = &sorter->groups.items[key->group];
    *VEC_ADD(*entries) = entry_of(key->parts, bytes.length, sorter->bytes.count);
    bytes_add(&sorter->bytes, bytes);
    sorter->size += sizeof(struct entry) + bytes.length;
}

const struct sorted_record *sorter_next(struct sorter *sorter)
{
    if (sorter->is_reading)
        return sorter->runs.count ? advance_merge(sorter) : next_entry(sorter);
    sorter->is_reading = true;
    if (sorter->runs.count == 0) {
        sort_entries(sorter);
        return next_entry(sorter);
    }
    spill_run(sorter, run_of_entries(sorter));
    VEC_FREE(sorter->bytes);
    return begin_merge(sorter, 0);
}

void sorter_free(struct sorter *sorter)
{
    drop_runs(sorter, 0);
    VEC_EACH (entries, sorter->groups)
        free(entries->items);
    free(sorter->groups.items);
    free(sorter->bytes.items);
    free(sorter->runs.items);
    free(sorter->heap.items);
    free(sorter);
}
