/* Reads what the kernel counts of a rank's main thread, its cgroup and the host's network. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/memory.h"
#include "trace/format/rank_format_host.h"

struct host_counters {
    const char *root;
    char *io, *snmp;
    pid_t pid;
    pid_t training_thread; /* the caller may set it; it stands for the main thread while it lives */
    pid_t last_thread;
    int64_t offsets[HOST_FIELDS]; /* so that the counts go on when the thread changes */
    string_vec cpu_stats;         /* of its cgroup and those above it */
    string_vec link_errors;
    int64_t last_read, last_rare_read;
    int64_t values[HOST_FIELDS];
};

/* `root` is what /proc and /sys are under: "", but in tests. It is borrowed. */
void host_counters_open(struct host_counters *counters, const char *root, pid_t pid);

/* Fills in a RECORD_HOST for the time `now`. False if none is due, or the process is gone. */
bool host_counters_read(struct host_counters *counters, int64_t now, struct record *record);

void host_counters_close(struct host_counters *counters);
