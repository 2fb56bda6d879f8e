#include "base/memory_cap.h"

#include <cJSON.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/cgroups.h"
#include "base/numbers.h"
#include "base/text.h"

#define ADVICE_SIZE 256
#define ROOMY_CAP (INT64_C(4) << 30)
#define STACK_SIZE (1 << 20)
/* An arena takes 64 MB of addresses, and twice that while it is made. */
#define ADDRESSES_PER_ARENA (INT64_C(2) << 30)
/* A cgroup is full this far short of its limit. That leaves room for the program's code, the
 * kernel's tables, and what is taken between two looks. */
#define LEAST_ROOM (12 << 20)
#define PAGE_TABLE_SHARE 256
#define FASTEST_GROWTH 8 /* bytes a nanosecond */

/* Allocates nothing, since memory may be short. Empty if there is no such file. */
static char *read_small_file(const char *folder, const char *name, char *text, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0)
        close(file);
    text[max64(length, 0)] = 0;
    return text;
}

static int64_t read_limit(const char *folder, const char *name)
{
    char text[32], *end;
    int64_t bytes = strtoll(read_small_file(folder, name, text, sizeof text), &end, 10);
    /* No limit is "max" in version 2, and nearly 2^63 in version 1. */
    return end == text || bytes < 0 || bytes > NO_MEMORY_CAP / 2 ? NO_MEMORY_CAP : bytes;
}

struct cgroup_cap cgroup_cap_find(const char *list, const char *mount)
{
    struct cgroup_cap cap = {.bytes = NO_MEMORY_CAP};
    cgroup_vec cgroups = cgroups_find(list, mount, "memory");
    VEC_EACH (cgroup, cgroups) {
        int64_t bytes =
            read_limit(cgroup->folder, cgroup->is_v1 ? "/memory.limit_in_bytes" : "/memory.max");
        if (bytes < cap.bytes) {
            free(cap.folder);
            cap = (struct cgroup_cap){bytes, xstrdup(cgroup->folder), cgroup->is_v1};
        }
    }
    cgroups_free(&cgroups);
    return cap;
}

static int64_t statistic(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return min64(strtoll(at + strlen(key), NULL, 10), NO_MEMORY_CAP / 2);
    return -1;
}

int64_t cgroup_cap_used(const struct cgroup_cap *cap)
{
    char text[8192];
    read_small_file(cap->folder, "/memory.stat", text, sizeof text);
    int64_t own = statistic(text, cap->is_v1 ? "total_rss " : "anon ");
    return own < 0 ? -1 : own + max64(statistic(text, cap->is_v1 ? "total_shmem " : "shmem "), 0);
}

static struct cgroup_cap own_cgroup;

static void find_own_cgroup(void)
{
    own_cgroup = cgroup_cap_find("/proc/self/cgroup", "/sys/fs/cgroup");
}

static int64_t ulimit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < NO_MEMORY_CAP
               ? (int64_t)limit.rlim_cur
               : NO_MEMORY_CAP;
}

int64_t memory_cap(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_cgroup);
    return min64(own_cgroup.bytes, min64(ulimit_of(RLIMIT_AS), ulimit_of(RLIMIT_DATA)));
}

static void write_advice(char advice[ADVICE_SIZE], int64_t cap, const char *source)
{
    static const char ways[] = "Try fewer --threads, less of the run with --last or --steps";
    if (cap == NO_MEMORY_CAP)
        snprintf(advice, ADVICE_SIZE, ". %s, or a smaller DDPTRACE_WINDOW_KB.", ways);
    else
        snprintf(
            advice, ADVICE_SIZE,
            " under the cap of %s that %s sets. %s, a smaller DDPTRACE_WINDOW_KB, or a higher cap.",
            format_bytes(cap).text, source, ways);
    out_of_memory_advise(advice);
}

/* In a full cgroup no allocation fails. The kernel kills a process instead, with no message, and
 * it may choose the training job. */
static void *watch_cgroup(void *unused)
{
    int64_t full = own_cgroup.bytes - LEAST_ROOM - own_cgroup.bytes / PAGE_TABLE_SHARE;
    for (int64_t used; (used = cgroup_cap_used(&own_cgroup)) >= 0;) {
        if (used > full) {
            char advice[ADVICE_SIZE];
            write_advice(advice, own_cgroup.bytes, "its cgroup");
            out_of_memory();
        }
        usleep(min64(max64((full - used) / FASTEST_GROWTH, MILLISECOND), SECOND / 2) / MICROSECOND);
    }
    return unused;
}

static bool cgroup_can_fill(void)
{
    struct sysinfo machine;
    if (!own_cgroup.folder || sysinfo(&machine) != 0)
        return false;
    bool forbids_swap =
        own_cgroup.is_v1
            ? read_limit(own_cgroup.folder, "/memory.memsw.limit_in_bytes") <= own_cgroup.bytes
            : read_limit(own_cgroup.folder, "/memory.swap.max") == 0;
    return (uint64_t)own_cgroup.bytes / machine.mem_unit < machine.totalram &&
           (machine.totalswap == 0 || forbids_swap);
}

static void start_watching_cgroup(void)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, watch_cgroup, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A stack that cannot grow later, for want of addresses, is a crash. */
static __attribute__((noinline)) void grow_own_stack(void)
{
    volatile char room[STACK_SIZE / 2];
    for (size_t at = sizeof room; at; at -= 4096)
        room[at - 1] = 0;
}

/* By default each thread reserves 8 MB for its stack and 64 MB for an arena, and ulimit counts
 * those whether they are used or not. */
static void reserve_little(int64_t addresses)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    if (addresses == NO_MEMORY_CAP)
        return;
    mallopt(M_ARENA_MAX, (int)min64(1 + addresses / ADDRESSES_PER_ARENA, INT_MAX));
    void *room = mmap(NULL, STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        out_of_memory();
    munmap(room, STACK_SIZE);
    if (ulimit_of(RLIMIT_STACK) >= STACK_SIZE)
        grow_own_stack();
}

void allocator_keep_large_buffers(bool keeps)
{
    keeps &= memory_cap() >= ROOMY_CAP;
    mallopt(M_MMAP_THRESHOLD, keeps ? 32 << 20 : 3 << 19);
    mallopt(M_TRIM_THRESHOLD, keeps ? 64 << 20 : 8 << 20);
}

static void tune_once(void)
{
    allocator_keep_large_buffers(false);
    /* Its parser would take a failed allocation for bad input. */
    cJSON_InitHooks(&(cJSON_Hooks){xmalloc, free});
    int64_t addresses = ulimit_of(RLIMIT_AS), data = ulimit_of(RLIMIT_DATA);
    static char advice[ADVICE_SIZE];
    write_advice(advice, min64(addresses, data), addresses <= data ? "ulimit -v" : "ulimit -d");
    if (min64(addresses, data) != NO_MEMORY_CAP)
        reserve_little(addresses);
    if (memory_cap() != NO_MEMORY_CAP && cgroup_can_fill())
        start_watching_cgroup();
}

void tune_allocator(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tune_once);
}
