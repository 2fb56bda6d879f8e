/* The records that are still in force, such as the entry of an open call. Each part of a recording
 * starts with copies of them, so that a hang is found however long ago it began. */
#pragma once

#include "collector/recorder/kept_definitions.h"

typedef VEC(struct record) record_list; /* owns the texts */

struct open_entry {
    struct record entry; /* of kind 0 once it has ended */
    int64_t awaited;     /* by its last RECORD_WAIT; or 0 */
};

/* A plan that a CUDA graph captured. NCCL may report its operations again with each replay. */
struct captured_plan {
    int64_t id, reported; /* until then it is the first report */
};

struct carried_state { /* set the first; the rest starts as zeroes */
    size_t share;      /* about the bytes that it may take */
    int64_t progress;
    VEC(struct open_entry) calls; /* by id */
    size_t ended_calls;
    struct record ended; /* the entry of the last */
    record_list ranges;
    /* The last of each, or of kind 0. */
    struct record probe, step, detail, tracing, loss, exception, work;

    /* Only a reader can tell which of NCCL's operations have finished, so the last all stay. */
    record_list tail; /* a ring, once it is full */
    size_t oldest;
    int64_t forced_flush; /* the time of one that no finished kernel has followed; or 0 */
    record_list captures;
    VEC(struct captured_plan) plans; /* by id */
};

/* Takes any event. For a RECORD_EXIT it returns the entry, until the next call; or else NULL. */
const struct record *carried_state_take(struct carried_state *state, const struct record *record);

/* The RECORD_CARRIED, with its text in `nested`. Adds what that refers to to `definitions`. */
struct record carried_state_pack(const struct carried_state *state, int64_t now,
                                 struct kept_definitions *kept, struct chunk_builder *definitions,
                                 struct chunk_builder *nested);

void carried_state_free(struct carried_state *state);
