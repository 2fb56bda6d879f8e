#include "collector/stacks/process_tree.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The last number on that line of its status, or 0. */
static int64_t status_number(pid_t pid, const char *label)
{
    char path[64], line[256];
    long number = 0;
    snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    while (!number && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0 && strchr(line, '\t'))
            number = strtol(strrchr(line, '\t'), NULL, 10);
    fclose(file);
    return number;
}

pid_t process_own_pid(pid_t pid)
{
    pid_t own = (pid_t)status_number(pid, "NSpid:");
    return own ? own : pid;
}

int64_t process_times_blocked(pid_t pid)
{
    return status_number(pid, "voluntary_ctxt_switches:");
}

static void add_children(pid_t pid, pid_t thread, int_vec *children)
{
    char path[64], *word = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", (int)pid, (int)thread);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (getdelim(&word, &capacity, ' ', file) > 1)
        VEC_PUSH(*children, (int)strtol(word, NULL, 10));
    free(word);
    fclose(file);
}

void process_first_children(pid_t pid, int_vec *children)
{
    add_children(pid, pid, children);
}

/* A kernel built without CONFIG_PROC_CHILDREN leaves only asking each process for its parent. */
size_t process_all_children(pid_t pid, int_vec *children)
{
    char path[64] = "/proc";
    bool are_listed = access("/proc/thread-self/children", F_OK) == 0;
    if (are_listed)
        snprintf(path, sizeof path, "/proc/%d/task", (int)pid);
    DIR *folder = opendir(path);
    size_t files = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        files += id > 0;
        if (id > 0 && are_listed)
            add_children(pid, id, children);
        else if (id > 0 && status_number(id, "PPid:") == pid)
            VEC_PUSH(*children, id);
    }
    if (folder)
        closedir(folder);
    return files;
}
