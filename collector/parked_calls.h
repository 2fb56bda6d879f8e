/* In a flood of sends and receives most are not recorded, but the one that hangs must be. So a
 * thread that blocks on one leaves its entry in shared memory, where the recorder finds it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "trace/format/rank_format.h"

#define PARKED_CALLS 32

enum {
    PARKED_FREE = 0,
    PARKED_CLAIMED = -1, /* its fields are being written */
    PARKED_RECORDED = -2
};

struct parked_call {
    _Atomic int64_t since; /* or one of the above */
    int64_t fields[P2P_ENTER_FIELDS];
};

/* NULL if all places are taken. */
static inline struct parked_call *parked_call_add(struct parked_call *places, int64_t since,
                                                  const int64_t *fields)
{
    for (struct parked_call *place = places; place < places + PARKED_CALLS; place++) {
        int64_t held = atomic_load_explicit(&place->since, memory_order_relaxed);
        if (held == PARKED_FREE &&
            atomic_compare_exchange_strong(&place->since, &held, PARKED_CLAIMED)) {
            memcpy(place->fields, fields, sizeof place->fields);
            atomic_store_explicit(&place->since, since, memory_order_release);
            return place;
        }
    }
    return NULL;
}

/* Returns whether the recorder has written the entry meanwhile. */
static inline bool parked_call_remove(struct parked_call *place)
{
    return atomic_exchange(&place->since, PARKED_FREE) == PARKED_RECORDED;
}

/* For the recorder: hands over, once each, the entries of the calls that block now. */
static inline void parked_calls_drain(struct parked_call *places,
                                      void (*accept)(void *context, struct record *record),
                                      void *context)
{
    for (struct parked_call *place = places; place < places + PARKED_CALLS; place++) {
        int64_t since = place->since;
        struct record entry = {RECORD_ENTER, since, .field_count = P2P_ENTER_FIELDS};
        memcpy(entry.fields, place->fields, sizeof place->fields);
        if (since > 0 && atomic_compare_exchange_strong(&place->since, &since, PARKED_RECORDED))
            accept(context, &entry);
    }
}
