/* Learns when and how a process ends, though it is not our child, and without touching it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct end_watch {
    pid_t pid;
    int pidfd;      /* readable once it has ended; -1 from then on, and before Linux 5.3 */
    bool has_ended; /* with all its threads */
    bool has_status;
    int wait_status;
    char *oom_path;       /* its cgroup's file with the count of out-of-memory kills, or NULL */
    int64_t oom_kills[2]; /* at the last two looks, the older first; -1 if unknown */
};

/* `root` is what /proc and /sys are under: "", but in tests. */
void end_watch_open(struct end_watch *watch, const char *root, pid_t pid);

/* `state` is as process_state gives it. */
void end_watch_update(struct end_watch *watch, char state);

/* Call about once a second while the process lives. */
void end_watch_count_oom_kills(struct end_watch *watch);

/* Whether the out-of-memory killer has struck in its cgroup since shortly before the last count. */
bool end_watch_saw_oom_kill(const struct end_watch *watch);

void end_watch_close(struct end_watch *watch);
