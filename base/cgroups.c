#include "base/cgroups.h"

#include <stdio.h>
#include <string.h>

static bool is_listed(char *names, const char *wanted)
{
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

cgroup_vec cgroups_find(const char *list, const char *mount, const char *controller)
{
    cgroup_vec cgroups = {0};
    FILE *file = fopen(list, "re");
    /* A line is NUMBER:CONTROLLERS:PATH. Version 2 names no controllers. */
    for (char line[4096]; file && fgets(line, sizeof line, file);) {
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        bool is_v1 = path && *controllers;
        if (!path || (is_v1 && !is_listed(controllers, controller)))
            continue;
        char *end = strcmp(path, "/\n") == 0 ? path : path + strcspn(path, "\n");
        for (; end; end = strrchr(path, '/')) {
            *end = 0;
            char *folder =
                is_v1 ? xformat("%s/%s%s", mount, controller, path) : xformat("%s%s", mount, path);
            VEC_PUSH(cgroups, (struct cgroup){folder, is_v1});
        }
    }
    if (file)
        fclose(file);
    return cgroups;
}

cgroup_vec cgroups_of(const char *root, int pid, const char *controller)
{
    char *list = xformat("%s/proc/%d/cgroup", root, pid),
         *mount = xformat("%s/sys/fs/cgroup", root);
    cgroup_vec cgroups = cgroups_find(list, mount, controller);
    free(list);
    free(mount);
    return cgroups;
}

void cgroups_free(cgroup_vec *cgroups)
{
    VEC_EACH (cgroup, *cgroups)
        free(cgroup->folder);
    VEC_FREE(*cgroups);
}
