/* What one Flight Recorder dump says, in one form for all versions of PyTorch from 2.2. */
#pragma once

#include "trace/flight/values.h"
#include "trace/summary.h"

enum entry_state {
    ENTRY_SCHEDULED,
    ENTRY_STARTED, /* NCCL tells it only with TORCH_NCCL_ENABLE_TIMING */
    ENTRY_LEFT,    /* retired with no word of how: older gloo does so after a timeout too */
    ENTRY_COMPLETED,
};

/* Numbers that the dump does not give are UNKNOWN. */
struct entry {
    size_t group;
    int64_t id, sequence, p2p_sequence, bytes;
    int64_t created, completed; /* the second is when PyTorch noticed */
    int64_t duration, timeout;
    struct value frames;
    enum collective_op op;
    unsigned direction; /* CALL_SENDS, CALL_RECEIVES or 0 */
    int peer;           /* its index in the group, or -1 */
    enum entry_state state;
    bool is_retired;
    bool closes_batch; /* it holds the state of the coalesced calls before it */
    bool is_overtaken; /* a later call has finished */
    bool timed_out;
};

struct dump_group {
    char *name;      /* the same on all members; empty if only its status is known */
    int_vec members; /* by their index in the group; empty if unknown */
    int64_t last_enqueued, last_completed;
    bool is_on_host, has_messages;
};

struct dump {
    struct values values;
    size_t budget; /* of values to look at: a pickle can share one among many places */
    VEC(struct dump_group) groups;
    VEC(struct entry) entries; /* oldest first */
    size_t unreadable;         /* entries */
    bool states_lag; /* its backend tells of an end; ProcessGroupNCCL asks the GPU for the dump */
    bool is_whole;   /* it has every call since the start */
    bool is_miscounted; /* some collectives' numbers cannot be compared across ranks */
};

/* Borrows from the bytes. The error has the cause, but not the file. Free the dump even then. */
bool dump_parse(struct dump *dump, struct text bytes, struct error *error);

/* Adds an entry's stack. `keys` is as for stacks_find_or_add_frame. */
uint32_t dump_add_stack(struct dump *dump, struct value frames, struct stacks *stacks,
                        struct names *keys);

void dump_free(struct dump *dump);

static inline bool entry_is_open(const struct entry *entry)
{
    return entry->state < ENTRY_LEFT;
}

static inline bool entry_outlasted_timeout(const struct entry *entry)
{
    return entry->completed != UNKNOWN && entry->timeout > 0 &&
           entry->completed - entry->created >= entry->timeout;
}

/* Makes one entry of each call, with its true state and with numbers that count only collectives.
 */
void dump_settle_entries(struct dump *dump);
