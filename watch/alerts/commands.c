#include "watch/alerts/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"

#define MOST_RUNNING 32
#define LAST_WAIT (5 * SECOND)
#define LAST_WAIT_STEP_US 10000

/* A file, since a pipe would block us if the command does not read. */
static int file_holding(const char *text)
{
    int file = memfd_create("on-finding", MFD_CLOEXEC);
    if (file >= 0 && pwrite(file, text, strlen(text), 0) != (ssize_t)strlen(text)) {
        close(file);
        return -1;
    }
    return file;
}

/* In a session of its own it cannot read the terminal, and Ctrl-C does not end it. Returns an
 * error number. */
static int spawn(pid_t *child, const char *command, int input, bool drops_output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    /* With a full set, glibc 2.17 tries to reset signals that cannot be, and starts nothing. */
    sigemptyset(&all);
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGKILL && number != SIGSTOP && (number <= SIGSYS || number >= SIGRTMIN))
            sigaddset(&all, number);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (drops_output)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    const short signals = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    /* glibc knows the first only from 2.26 on. */
    if (posix_spawnattr_setflags(&attributes, signals | POSIX_SPAWN_SETSID) != 0)
        posix_spawnattr_setflags(&attributes, signals | POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int cause = posix_spawn(child, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

void commands_start(struct commands *commands, const char *command, const char *input,
                    string_vec *warnings)
{
    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, there would be no status */
    if (commands->running.count >= MOST_RUNNING) {
        WARN(warnings, "%zu commands of --on-finding have not ended, so the oldest is killed.",
             commands->running.count);
        kill(-commands->running.items[commands->running.count - MOST_RUNNING], SIGKILL);
    }
    pid_t child = 0;
    int source = file_holding(input);
    int cause = source >= 0 ? spawn(&child, command, source, commands->drops_output) : errno;
    if (source >= 0)
        close(source);
    if (cause == 0)
        VEC_PUSH(commands->running, child);
    else
        WARN(warnings, "the command of --on-finding could not be started: %s.", strerror(cause));
}

static bool still_runs(const struct commands *commands, pid_t child, string_vec *warnings)
{
    int status = 0;
    if (waitpid(child, &status, WNOHANG) == 0)
        return true;
    if (status != 0)
        WARN(warnings, "the command of --on-finding %s %d.%s",
             WIFEXITED(status) ? "failed with status" : "died of signal",
             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
             commands->drops_output ? " To see its output, add 2>FILE." : "");
    return false;
}

void commands_reap(struct commands *commands, string_vec *warnings)
{
    VEC_KEEP(child, commands->running, still_runs(commands, *child, warnings));
}

void commands_finish(struct commands *commands, string_vec *warnings)
{
    int64_t deadline = monotonic_ns() + LAST_WAIT;
    while (commands_reap(commands, warnings), commands->running.count && monotonic_ns() < deadline)
        usleep(LAST_WAIT_STEP_US);
    VEC_EACH (child, commands->running)
        WARN(warnings, "a command of --on-finding has not ended, and runs on as process %d.",
             (int)*child);
    VEC_FREE(commands->running);
}
