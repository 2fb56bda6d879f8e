#include "collector/stacks/remote.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK_SIZE 1024 /* divides a page, so a block is readable whole or not at all */

bool remote_read(pid_t pid, uint64_t address, void *into, size_t size)
{
    struct iovec here = {into, size}, there = remote_span(address, size);
    errno = EFAULT; /* what a short read means */
    return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

uint64_t remote_pointer(pid_t pid, uint64_t address)
{
    uint64_t pointer;
    return remote_read(pid, address, &pointer, sizeof pointer) ? pointer : 0;
}

static bool is_lethal;

/* A seccomp filter may kill the caller rather than refuse it, so a child tries first. */
static void try_in_child(void)
{
    int status = 0;
    pid_t child = prctl(PR_GET_SECCOMP) > 0 ? fork() : -1;
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        remote_pointer(getpid(), (uintptr_t)&status);
        _exit(0);
    }
    is_lethal = child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status);
}

/* The kernel gives each program random bytes of its own when it starts. */
bool image_mark_take(pid_t pid, struct image_mark *mark)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char path[64];
    Elf64_auxv_t entries[64];
    pthread_once(&once, try_in_child);
    if (is_lethal) {
        errno = ENOSYS;
        return false;
    }
    snprintf(path, sizeof path, "/proc/%d/auxv", (int)pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, entries, sizeof entries);
    close(file);
    *mark = (struct image_mark){0};
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *entries; i++)
        if (entries[i].a_type == AT_RANDOM)
            mark->address = entries[i].a_un.a_val;
    return remote_read(pid, mark->address, &mark->value, sizeof mark->value);
}

bool image_mark_holds(pid_t pid, const struct image_mark *mark)
{
    return mark->value && remote_pointer(pid, mark->address) == mark->value;
}

bool remote_is_forbidden(int error)
{
    return error == EPERM || error == EACCES || error == ENOSYS;
}

void snapshot_begin(struct snapshot *snapshot, pid_t pid, address_vec *route)
{
    struct iovec there[IOV_MAX];
    size_t count = route->count < IOV_MAX ? route->count : IOV_MAX;
    for (size_t i = 0; i < count; i++)
        there[i] = remote_span(route->items[i], BLOCK_SIZE);
    struct iovec here = {VEC_RESERVE(snapshot->bytes, count * BLOCK_SIZE), count * BLOCK_SIZE};
    ssize_t size = count ? process_vm_readv(pid, &here, 1, there, count, 0) : 0;
    snapshot->blocks.count = 0;
    for (ssize_t i = 0; i < size / BLOCK_SIZE; i++)
        VEC_PUSH(snapshot->blocks, (struct snapshot_block){route->items[i], false});
    snapshot->pid = pid;
    snapshot->route = route;
    snapshot->cursor = route->count = 0;
    snapshot->failed = false;
}

/* A walk mostly takes the blocks in the order of the last one. */
static bool move_to_block(struct snapshot *snapshot, uint64_t address)
{
    size_t count = snapshot->blocks.count;
    for (size_t tried = 0; tried < count && tried <= IOV_MAX; tried++) {
        if (snapshot->blocks.items[snapshot->cursor].address == address)
            return true;
        snapshot->cursor = snapshot->cursor + 1 < count ? snapshot->cursor + 1 : 0;
    }
    VEC_RESERVE(snapshot->bytes, (count + 1) * BLOCK_SIZE);
    if (!remote_read(snapshot->pid, address, snapshot->bytes.items + count * BLOCK_SIZE,
                     BLOCK_SIZE))
        return false;
    snapshot->cursor = VEC_PUSH(snapshot->blocks, (struct snapshot_block){address, false});
    return true;
}

uint64_t snapshot_number(struct snapshot *snapshot, uint64_t address, size_t size)
{
    uint64_t number = 0, offset = address % BLOCK_SIZE;
    snapshot->failed =
        snapshot->failed || address % size || !move_to_block(snapshot, address - offset);
    if (snapshot->failed)
        return 0;
    struct snapshot_block *block = &snapshot->blocks.items[snapshot->cursor];
    if (!block->is_used)
        VEC_PUSH(*snapshot->route, block->address);
    block->is_used = true;
    memcpy(&number, snapshot->bytes.items + snapshot->cursor * BLOCK_SIZE + offset, size);
    return number;
}

void snapshot_free(struct snapshot *snapshot)
{
    VEC_FREE(snapshot->blocks);
    VEC_FREE(snapshot->bytes);
}
