#include "base/process.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/text.h"

#define FLAG_EXITING 4

/* The fields of /proc/PID/stat, as its manual numbers them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_THREADS = 20,
    STAT_START = 22, /* in clock ticks since boot */
    STAT_WAITS = 35, /* 0 for a reader who may not see the next */
    STAT_WAIT_STATUS = 52
};

struct status {
    char state; /* 0 if there is no such process */
    uint64_t fields[STAT_WAIT_STATUS + 1];
};

static bool read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    bool read = file && fgets(line, size, file);
    if (file)
        fclose(file);
    return read;
}

static struct status read_status(pid_t pid)
{
    struct status status = {0};
    char path[64], line[1536];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    /* The program's name comes first, and may hold anything. */
    const char *name_end = read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    if (!name_end || strlen(name_end) < 3)
        return status;
    const char *field = name_end + 2;
    status.state = *field;
    for (int i = STAT_STATE + 1; i <= STAT_WAIT_STATUS && (field = strchr(field, ' ')); i++)
        status.fields[i] = strtoull(++field, NULL, 10);
    return status;
}

static char state_in(const struct status *status)
{
    return status->fields[STAT_FLAGS] & FLAG_EXITING ? 'Z' : status->state;
}

char process_state(pid_t pid)
{
    struct status status = read_status(pid);
    return state_in(&status);
}

bool process_is_alive(pid_t pid)
{
    char state = process_state(pid);
    return state && state != 'Z';
}

pid_t process_parent(pid_t pid)
{
    return (pid_t)read_status(pid).fields[STAT_PARENT];
}

bool process_zombie_status(pid_t pid, int *wait_status)
{
    struct status status = read_status(pid);
    *wait_status = (int)status.fields[STAT_WAIT_STATUS];
    return status.state == 'Z' && status.fields[STAT_THREADS] == 1 &&
           (*wait_status || status.fields[STAT_WAITS]);
}

/* Equal for processes that see the same pids. 0 if unknown. */
static uint64_t own_pid_space(void)
{
    char boot[64];
    struct stat namespace;
    if (!read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot) ||
        stat("/proc/self/ns/pid", &namespace) != 0)
        return 0;
    return hash_bytes(HASH_SEED + namespace.st_ino, boot, strlen(boot));
}

char *process_unique_id(pid_t pid)
{
    uint64_t space = own_pid_space();
    struct status status = read_status(pid);
    return space && status.state
               ? xformat("%" PRIx64 "-%d-%" PRIu64, space, (int)pid, status.fields[STAT_START])
               : NULL;
}

enum process_liveness process_liveness(const char *unique_id)
{
    char *rest = NULL;
    uint64_t space = unique_id ? strtoull(unique_id, &rest, 16) : 0;
    if (space == 0 || space != own_pid_space() || *rest != '-')
        return PROCESS_ELSEWHERE;
    long pid = strtol(rest + 1, &rest, 10);
    if (pid <= 0 || pid > INT32_MAX || *rest != '-')
        return PROCESS_ELSEWHERE;
    struct status status = read_status((pid_t)pid);
    /* /proc may hide other users' processes. */
    if (!status.state)
        return kill((pid_t)pid, 0) != 0 && errno == ESRCH ? PROCESS_GONE : PROCESS_ELSEWHERE;
    return state_in(&status) != 'Z' && status.fields[STAT_START] == strtoull(rest + 1, NULL, 10)
               ? PROCESS_ALIVE
               : PROCESS_GONE;
}
