/* Where the ranks' kernels wait for each other: a file that RIG_FABRIC names, mapped by all. */
#pragma once

#include "tests/gpu/rig/rig.h"

#define TRANSFER_LATENCY (100 * MICROSECOND)

struct fabric_group;

struct member {
    struct fabric_group *group;
    int index, size;
    const volatile uint32_t *aborted; /* NCCL's flag that ends all waiting, or NULL */
};

/* Whom a member waits for. NCCL runs the last two along a ring, here in the order of the ranks. */
enum shape {
    SHAPE_ALL,
    SHAPE_FROM_ROOT,
    SHAPE_TO_ROOT
};

struct collective {
    enum shape shape;
    int root;
    uint64_t signature; /* members that differ in it wait for ever */
    bool fits_buffers;  /* so nobody waits for the ranks that it sends to */
    /* Of an allgather or a broadcast, whose data is delivered if it is little. */
    const void *in;
    void *out;
    size_t bytes;
};

struct transfer {
    int peer;
    bool sends, fits_buffers;
};

/* The same group in every process, for a key that is not 0. */
struct fabric_group *fabric_group(uint64_t key);

/* Both take when the member came, and return when the last that it waits for did. */
int64_t fabric_collective(const struct member *member, const struct collective *collective,
                          int64_t start);
/* The transfers of one kernel run side by side. */
int64_t fabric_transfers(const struct member *member, const struct transfer *transfers, int count,
                         int64_t start);
