#include "collector/recorder/end_watch.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cgroups.h"
#include "base/process.h"
#include "base/text.h"

/* Older headers lack these. The status is there from Linux 6.15 on. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
#define PIDFD_GET_FACTS _IOWR(0xFF, 11, struct pidfd_facts)
#define PIDFD_HAS_STATUS 8

static int64_t read_oom_kills(const char *path)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    int64_t count = -1;
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (text_starts(text_of(line), "oom_kill "))
            count = strtoll(line + strlen("oom_kill "), NULL, 10);
    if (file)
        fclose(file);
    return count;
}

/* The nearest file, going up, as a cgroup may leave memory to its parent. */
static char *find_oom_path(const char *root, pid_t pid)
{
    cgroup_vec cgroups = cgroups_of(root, pid, "memory");
    char *found = NULL;
    VEC_EACH (cgroup, cgroups) {
        char *path =
            xformat("%s/memory.%s", cgroup->folder, cgroup->is_v1 ? "oom_control" : "events");
        if (!found && read_oom_kills(path) >= 0)
            found = path;
        else
            free(path);
    }
    cgroups_free(&cgroups);
    return found;
}

void end_watch_open(struct end_watch *watch, const char *root, pid_t pid)
{
    *watch = (struct end_watch){pid, (int)syscall(SYS_pidfd_open, pid, 0),
                                .oom_path = find_oom_path(root, pid)};
    watch->oom_kills[0] = watch->oom_kills[1] = read_oom_kills(watch->oom_path);
}

/* For a process that its parent has reaped. */
static bool ask_pidfd(int pidfd, int *wait_status)
{
    struct pidfd_facts facts = {.mask = PIDFD_HAS_STATUS};
    if (ioctl(pidfd, PIDFD_GET_FACTS, &facts) != 0 || !(facts.mask & PIDFD_HAS_STATUS))
        return false;
    *wait_status = facts.wait_status;
    return true;
}

void end_watch_update(struct end_watch *watch, char state)
{
    if (watch->has_ended ||
        (watch->pidfd >= 0 ? poll(&(struct pollfd){watch->pidfd, POLLIN, 0}, 1, 0) <= 0
                           : state && state != 'Z'))
        return;
    watch->has_status = process_zombie_status(watch->pid, &watch->wait_status) ||
                        ask_pidfd(watch->pidfd, &watch->wait_status);
    watch->has_ended = watch->pidfd >= 0 || watch->has_status || !state;
    if (watch->pidfd >= 0)
        close(watch->pidfd);
    watch->pidfd = -1;
}

/* The count rises before the victim starts to exit, so the newest may already include its kill. */
void end_watch_count_oom_kills(struct end_watch *watch)
{
    watch->oom_kills[0] = watch->oom_kills[1];
    watch->oom_kills[1] = read_oom_kills(watch->oom_path);
}

bool end_watch_saw_oom_kill(const struct end_watch *watch)
{
    return watch->oom_kills[0] >= 0 && read_oom_kills(watch->oom_path) > watch->oom_kills[0];
}

void end_watch_close(struct end_watch *watch)
{
    if (watch->pidfd >= 0)
        close(watch->pidfd);
    free(watch->oom_path);
}
