/* Keeps lists of timed items in a temporary file, and brings them back by stretch of time. The
 * items may come in any order. What cannot be written stays in memory. */
#pragma once

#include "base/intervals.h"
#include "base/tasks/spill.h"

#define NO_KEY SIZE_MAX

struct shelved_list {
    void *vec;     /* any VEC, which must not move */
    unsigned kind; /* the caller's, as one bit */
    size_t item_size;
    size_t start, end, key; /* offsets of an item's int64_t fields; only positive keys count */
};

#define SHELF_OFFSET(vec, field) offsetof(__typeof__(*(vec).items), field)
#define SHELF_ADD_AT(shelf, vec, kind, start, end, key_offset)                                     \
    shelf_add(shelf,                                                                               \
              (struct shelved_list){&(vec), kind, sizeof *(vec).items, SHELF_OFFSET(vec, start),   \
                                    SHELF_OFFSET(vec, end), key_offset})
#define SHELF_ADD(shelf, vec, kind, start, end) SHELF_ADD_AT(shelf, vec, kind, start, end, NO_KEY)
#define SHELF_ADD_KEYED(shelf, vec, kind, start, end, key)                                         \
    SHELF_ADD_AT(shelf, vec, kind, start, end, SHELF_OFFSET(vec, key))

struct shelf {
    size_t whole_size;   /* lists that take no more than this together are never stored */
    size_t stretch_size; /* roughly how much of longer ones is in memory at a time */
    bool is_used;
    int64_vec cuts; /* where the stretches begin and end, from INT64_MIN to INT64_MAX */

    VEC(struct shelved_list) lists;
    VEC(struct shelf_block) blocks;
    struct spill spill;
    byte_vec buffer;
};

struct shelf shelf_make(size_t whole_size, size_t stretch_size);
void shelf_add(struct shelf *shelf, struct shelved_list list);

/* Call it now and then as the lists grow. If they take too much, it stores and empties them. */
void shelf_relieve(struct shelf *shelf);

/* Call it after the last item. If anything is stored, it stores the rest and sets the cuts. */
void shelf_close(struct shelf *shelf);

/* In the rest, an interval includes its end, and `kinds` is a mask. */

/* Sets those lists to their items that overlap `span`. */
void shelf_load(struct shelf *shelf, unsigned kinds, struct interval span);

/* From the least to the greatest, or from INT64_MAX to INT64_MIN if there are none: the keys of the
 * items that start or end in `span`, and the starts of those that have one of `keys`. */
struct interval shelf_keys_in(struct shelf *shelf, unsigned kinds, struct interval span);
struct interval shelf_starts_of(struct shelf *shelf, unsigned kinds, struct interval keys);

/* The lists stay their owners'. */
void shelf_free(struct shelf *shelf);
