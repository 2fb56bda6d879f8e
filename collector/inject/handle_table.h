/* A fixed, lock-free set of a library's handles. Each gets a slot, which indexes the caller's own
 * array of values. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define HANDLE_SLOTS 8192
#define NO_SLOT (-1)

/* No library uses these two as handles. */
#define HANDLE_FREE ((uintptr_t)0)
#define HANDLE_BUSY UINTPTR_MAX

struct handle_table { /* all zeroes is the empty table */
    _Atomic uintptr_t keys[HANDLE_SLOTS];
};

/* Finds a slot that holds `expected`, among those where `handle` may lie, and puts `replacement`
 * there. Looking only at a few slots means that freeing one needs no marker. */
static inline int handle_table_swap(struct handle_table *table, uintptr_t handle,
                                    uintptr_t expected, uintptr_t replacement)
{
    const unsigned reach = 64;
    unsigned first = (unsigned)((handle * UINT64_C(0x9e3779b97f4a7c15)) >> 40);
    for (unsigned i = 0; handle != HANDLE_FREE && handle != HANDLE_BUSY && i < reach; i++) {
        int slot = (int)((first + i) % HANDLE_SLOTS);
        uintptr_t held = atomic_load_explicit(&table->keys[slot], memory_order_acquire);
        if (held == expected &&
            (expected == replacement ||
             atomic_compare_exchange_strong(&table->keys[slot], &held, replacement)))
            return slot;
    }
    return NO_SLOT;
}

static inline int handle_table_find(struct handle_table *table, uintptr_t handle)
{
    return handle_table_swap(table, handle, handle, handle);
}

/* NO_SLOT if there is no room. */
static inline int handle_table_add(struct handle_table *table, uintptr_t handle)
{
    return handle_table_swap(table, handle, HANDLE_FREE, handle);
}

static inline void handle_table_remove(struct handle_table *table, uintptr_t handle)
{
    handle_table_swap(table, handle, handle, HANDLE_FREE);
}
