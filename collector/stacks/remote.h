/* Reads the memory of another process, which goes on running. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "base/memory.h"

#define LONGEST_CHAIN 65536 /* of links that are followed */

typedef VEC(uint64_t) address_vec;

static inline struct iovec remote_span(uint64_t address, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
}

/* All of it, or false with errno set. */
bool remote_read(pid_t pid, uint64_t address, void *into, size_t size);

/* The pointer at `address`, or 0. */
uint64_t remote_pointer(pid_t pid, uint64_t address);

/* Tells one run of a program from the next: a fork keeps it, and an exec does not. */
struct image_mark {
    uint64_t address, value;
};

/* It must be the first read of a process. False with errno set. */
bool image_mark_take(pid_t pid, struct image_mark *mark);
bool image_mark_holds(pid_t pid, const struct image_mark *mark);

/* Whether a failure with this errno is a matter of permission. */
bool remote_is_forbidden(int error);

/* A copy of the blocks of memory that a walk along pointers goes through. Those of the last such
 * walk are fetched in one system call, which is cheap and leaves little time for them to change. */
struct snapshot {
    pid_t pid;
    VEC(struct snapshot_block {
        uint64_t address;
        bool is_used;
    }) blocks;
    byte_vec bytes;
    size_t cursor;
    address_vec *route;
    bool failed; /* some read since snapshot_begin */
};

/* Fetches the blocks of `route`, which then gathers the blocks that are used. */
void snapshot_begin(struct snapshot *snapshot, pid_t pid, address_vec *route);

/* An aligned number of 1, 4 or 8 bytes. On failure, 0. */
uint64_t snapshot_number(struct snapshot *snapshot, uint64_t address, size_t size);

static inline uint64_t snapshot_pointer(struct snapshot *snapshot, uint64_t address)
{
    return snapshot_number(snapshot, address, sizeof(uint64_t));
}

/* Links of different moments can form a loop. Call it at each `step` from 1, and it soon tells. */
static inline bool chain_loops(uint64_t link, size_t step, uint64_t *landmark)
{
    bool loops = link == *landmark || step > LONGEST_CHAIN;
    *landmark = step & (step - 1) ? *landmark : link;
    return loops;
}

void snapshot_free(struct snapshot *snapshot);
