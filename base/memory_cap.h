/* The limits that ulimit and cgroups set on the process's memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_MEMORY_CAP INT64_MAX

/* The lowest of them, in bytes. */
int64_t memory_cap(void);

/* The cgroup with the lowest limit, among the process's own and those above it. */
struct cgroup_cap {
    int64_t bytes;
    char *folder; /* NULL with NO_MEMORY_CAP. The caller frees it */
    bool is_v1;
};

/* `list` is as /proc/self/cgroup, and `mount` as /sys/fs/cgroup. */
struct cgroup_cap cgroup_cap_find(const char *list, const char *mount);

/* What its processes hold that the kernel cannot free without swap, or -1. */
int64_t cgroup_cap_used(const struct cgroup_cap *cap);
