#include "base/process.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/text.h"

#define FIELDS_FROM_STATE_TO_FLAGS 6
#define FIELDS_FROM_STATE_TO_START 19
#define FLAG_EXITING 4

static bool read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    bool read = file && fgets(line, size, file);
    if (file)
        fclose(file);
    return read;
}

static uint64_t number_after(const char *field, int skipped)
{
    for (; field && skipped; skipped--)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

/* `start` is in clock ticks since boot. */
static char read_status(pid_t pid, uint64_t *start)
{
    char path[64], line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    /* The program's name comes first, and may hold anything. */
    const char *name_end = read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    if (!name_end || strlen(name_end) < 3)
        return 0;
    uint64_t flags = number_after(name_end + 2, FIELDS_FROM_STATE_TO_FLAGS);
    *start = number_after(name_end + 2, FIELDS_FROM_STATE_TO_START);
    return flags & FLAG_EXITING ? 'Z' : name_end[2];
}

char process_state(pid_t pid)
{
    uint64_t start;
    return read_status(pid, &start);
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
    uint64_t start, space = own_pid_space();
    return space && read_status(pid, &start)
               ? xformat("%" PRIx64 "-%d-%" PRIu64, space, (int)pid, start)
               : NULL;
}

enum process_liveness process_liveness(const char *unique_id)
{
    char *rest = NULL;
    uint64_t space = unique_id ? strtoull(unique_id, &rest, 16) : 0, start;
    if (space == 0 || space != own_pid_space() || *rest != '-')
        return PROCESS_ELSEWHERE;
    long pid = strtol(rest + 1, &rest, 10);
    if (pid <= 0 || pid > INT32_MAX || *rest != '-')
        return PROCESS_ELSEWHERE;
    char state = read_status((pid_t)pid, &start);
    /* /proc may hide other users' processes. */
    if (!state)
        return kill((pid_t)pid, 0) != 0 && errno == ESRCH ? PROCESS_GONE : PROCESS_ELSEWHERE;
    return state != 'Z' && start == strtoull(rest + 1, NULL, 10) ? PROCESS_ALIVE : PROCESS_GONE;
}
