#include "watch/alerts/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

#define MOST_RUNNING 32
#define MOST_OUTPUT (1 << 20)
#define LONGEST_QUOTE 200
#define LAST_WAIT (5 * SECOND)
#define LAST_WAIT_STEP_US 10000

/* Files, since a pipe would block us or the command, and kill one that outlives us. */
static int file_holding(const char *text)
{
    int file = memfd_create("on-finding", MFD_CLOEXEC);
    if (file >= 0 && pwrite(file, text, strlen(text), 0) != (ssize_t)strlen(text)) {
        close(file);
        return -1;
    }
    return file;
}

/* In a session of its own it cannot reach the terminal, and Ctrl-C does not end it. Returns an
 * error number. */
static int spawn(struct running_command *child, const char *command, int input)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, child->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, child->output, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int cause = posix_spawn(&child->pid, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

void commands_start(command_vec *running, const char *command, const char *input,
                    string_vec *warnings)
{
    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, there would be no status */
    if (running->count >= MOST_RUNNING) {
        WARN(warnings, "%zu commands of --on-finding have not ended, so the oldest is killed.",
             running->count);
        kill(-running->items[running->count - MOST_RUNNING].pid, SIGKILL);
    }
    int source = file_holding(input);
    struct running_command child = {.output = file_holding("")};
    bool has_files =
        source >= 0 && child.output >= 0 && fcntl(child.output, F_SETFL, O_APPEND) == 0;
    int cause = has_files ? spawn(&child, command, source) : errno;
    if (source >= 0)
        close(source);
    if (cause == 0) {
        VEC_PUSH(*running, child);
        return;
    }
    WARN(warnings, "the command of --on-finding could not be started: %s.", strerror(cause));
    if (child.output >= 0)
        close(child.output);
}

static void tell_of_failure(const struct running_command *child, int status, string_vec *warnings)
{
    char tail[LONGEST_QUOTE + 1] = "";
    off_t start = max64(lseek(child->output, 0, SEEK_END) - LONGEST_QUOTE, 0);
    ssize_t length = pread(child->output, tail, LONGEST_QUOTE, start);
    while (length > 0 && tail[length - 1] == '\n')
        tail[--length] = 0;
    char *line = strrchr(tail, '\n');
    line = make_printable(line ? line + 1 : tail);
    WARN(warnings, "the command of --on-finding %s %d%s%s",
         WIFEXITED(status) ? "failed with status" : "died of signal",
         WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), line[0] ? ": " : ".", line);
}

static bool still_runs(const struct running_command *child, string_vec *warnings)
{
    int status = 0;
    if (waitpid(child->pid, &status, WNOHANG) == 0) {
        if (lseek(child->output, 0, SEEK_END) > MOST_OUTPUT && ftruncate(child->output, 0) != 0)
            WARN(warnings, "the output of --on-finding cannot be dropped: %s.", strerror(errno));
        return true;
    }
    if (status != 0)
        tell_of_failure(child, status, warnings);
    close(child->output);
    return false;
}

void commands_reap(command_vec *running, string_vec *warnings)
{
    VEC_KEEP(child, *running, still_runs(child, warnings));
}

void commands_finish(command_vec *running, string_vec *warnings)
{
    int64_t deadline = monotonic_ns() + LAST_WAIT;
    while (commands_reap(running, warnings), running->count && monotonic_ns() < deadline)
        usleep(LAST_WAIT_STEP_US);
    VEC_EACH (child, *running) {
        WARN(warnings, "a command of --on-finding has not ended, and runs on as process %d.",
             (int)child->pid);
        close(child->output);
    }
    VEC_FREE(*running);
}
