/* Finds a process's cgroups, in version 1 and 2. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct cgroup {
    char *folder;
    bool is_v1;
};

typedef VEC(struct cgroup) cgroup_vec;

/* Its own for that controller, and then those above it. Some may not exist, since a container sees
 * its own at the top. `list` is as /proc/self/cgroup, and `mount` as /sys/fs/cgroup. */
cgroup_vec cgroups_find(const char *list, const char *mount, const char *controller);

/* The same for another process. `root` is what /proc and /sys are under: "", but in tests. */
cgroup_vec cgroups_of(const char *root, int pid, const char *controller);

void cgroups_free(cgroup_vec *cgroups);
