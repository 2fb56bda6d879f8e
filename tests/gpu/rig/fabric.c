#include "tests/gpu/rig/fabric.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_GROUPS 64
#define SLOTS 8 /* how far a sender can run ahead, as NCCL_STEPS */
#define LARGEST_DELIVERED 16384

struct posting {
    int64_t time;
    uint64_t signature;
    char data[LARGEST_DELIVERED];
};

struct seat {
    _Atomic uint64_t entered, left;
    struct posting postings[SLOTS];
};

/* One end of the link from one member to another. */
struct endpoint {
    _Atomic uint64_t entered, left;
    int64_t times[SLOTS];
};

struct fabric_group {
    _Atomic uint64_t key;
    _Atomic uint32_t changes;
    struct seat seats[GPU_COUNT];
    struct endpoint endpoints[GPU_COUNT][GPU_COUNT][2]; /* by member, peer, and whether it sends */
};

static struct fabric_group *groups;

static void map_file(void)
{
    const char *path = getenv("RIG_FABRIC");
    size_t size = MAX_GROUPS * sizeof *groups;
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    require(file >= 0 && ftruncate(file, (off_t)size) == 0, "RIG_FABRIC names no usable file");
    groups = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(groups != MAP_FAILED, "RIG_FABRIC cannot be mapped");
    close(file);
}

struct fabric_group *fabric_group(uint64_t key)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_file);
    for (struct fabric_group *group = groups;; group++) {
        uint64_t held = 0;
        require(group < groups + MAX_GROUPS, "too many communicators");
        if (atomic_compare_exchange_strong(&group->key, &held, key) || held == key)
            return group;
    }
}

static void advance(const struct member *member, _Atomic uint64_t *counter)
{
    ++*counter;
    member->group->changes++;
    syscall(SYS_futex, &member->group->changes, FUTEX_WAKE, INT_MAX);
}

static void wait_for_count(const struct member *member, _Atomic uint64_t *counter, uint64_t least)
{
    for (uint32_t seen = member->group->changes;
         *counter < least && !(member->aborted && *member->aborted); seen = member->group->changes)
        syscall(SYS_futex, &member->group->changes, FUTEX_WAIT, seen,
                &(struct timespec){.tv_nsec = 50 * MILLISECOND});
}

static void wait_for_room(const struct member *member, _Atomic uint64_t *left, uint64_t number)
{
    wait_for_count(member, left, number < SLOTS ? 0 : number + 1 - SLOTS);
}

static bool waits_for(const struct member *member, const struct collective *collective, int other)
{
    if (collective->shape == SHAPE_ALL || !collective->fits_buffers)
        return true;
    int first = collective->root + (collective->shape == SHAPE_TO_ROOT), size = member->size;
    return (other - first + size) % size <= (member->index - first + size) % size;
}

static void deliver(const struct collective *collective, int from, const struct posting *posting)
{
    bool gathers = collective->shape == SHAPE_ALL;
    if (collective->out && collective->bytes <= LARGEST_DELIVERED &&
        (gathers || from == collective->root))
        memcpy((char *)collective->out + (gathers ? from * collective->bytes : 0), posting->data,
               collective->bytes);
}

int64_t fabric_collective(const struct member *member, const struct collective *collective,
                          int64_t start)
{
    struct seat *seats = member->group->seats, *own = &seats[member->index];
    uint64_t number = own->entered;
    for (int other = 0; other < member->size; other++)
        wait_for_room(member, &seats[other].left, number);
    struct posting *posting = &own->postings[number % SLOTS];
    posting->time = start;
    posting->signature = collective->signature;
    if (collective->in && collective->bytes <= LARGEST_DELIVERED)
        memcpy(posting->data, collective->in, collective->bytes);
    advance(member, &own->entered);

    bool is_stuck = (long)number == setting("RIG_NETWORK_FAILS_AT", -1);
    for (int other = 0; other < member->size; other++) {
        if (!waits_for(member, collective, other))
            continue;
        wait_for_count(member, &seats[other].entered, number + 1);
        posting = &seats[other].postings[number % SLOTS];
        is_stuck |= posting->signature != collective->signature;
        start = max64(start, posting->time);
        if (!is_stuck)
            deliver(collective, other, posting);
    }
    if (is_stuck)
        wait_for_count(member, &own->left, UINT64_MAX);
    advance(member, &own->left);
    return start;
}

static struct endpoint *near_end(const struct member *member, const struct transfer *transfer)
{
    return &member->group->endpoints[member->index][transfer->peer][transfer->sends];
}

static struct endpoint *far_end(const struct member *member, const struct transfer *transfer)
{
    return &member->group->endpoints[transfer->peer][member->index][!transfer->sends];
}

int64_t fabric_transfers(const struct member *member, const struct transfer *transfers, int count,
                         int64_t start)
{
    int64_t last = start;
    for (const struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        struct endpoint *own = near_end(member, transfer);
        wait_for_room(member, &far_end(member, transfer)->left, own->entered);
        own->times[own->entered % SLOTS] = start;
        advance(member, &own->entered);
    }
    for (const struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        struct endpoint *own = near_end(member, transfer), *other = far_end(member, transfer);
        if (!transfer->sends || !transfer->fits_buffers) {
            wait_for_count(member, &other->entered, own->left + 1);
            last = max64(last, other->times[own->left % SLOTS]);
        }
        advance(member, &own->left);
    }
    return last;
}
