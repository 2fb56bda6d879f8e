#include "collector/stacks/native_watch.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "collector/stacks/process_tree.h"
#include "collector/stacks/unwinder.h"

#define FIRST_AFTER (2 * SECOND)
#define LONGEST_INTERVAL (15 * SECOND)
#define WORTH_A_NOTE (10 * SECOND)
/* Large debug info is slow to read. Beyond this much, the unwinder gets 1 part in 200 of a core. */
#define MOST_DEBT (2 * SECOND)
#define CORE_SHARE 200
#define LONGEST_ANSWER (1 << 20)

static bool is_due(const struct native_watch *watch, int64_t stuck_since, int64_t now)
{
    int64_t pause = now - watch->started, known = watch->started - stuck_since;
    return now - stuck_since >= FIRST_AFTER && pause >= min64(known / 2, LONGEST_INTERVAL) &&
           watch->debt - pause / CORE_SHARE <= MOST_DEBT;
}

static void start_unwinder(struct native_watch *watch, pid_t pid)
{
    char number[16];
    char *arguments[] = {"ddptrace", UNWINDER_COMMAND, number, NULL};
    posix_spawn_file_actions_t actions;
    snprintf(number, sizeof number, "%d", (int)pid);
    watch->answer = memfd_create("native-stack", MFD_CLOEXEC);
    if (watch->answer < 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, watch->answer, STDOUT_FILENO);
    if (posix_spawn(&watch->unwinder, "/proc/self/exe", &actions, NULL, arguments, environ) != 0) {
        watch->unwinder = 0;
        close(watch->answer);
    }
    posix_spawn_file_actions_destroy(&actions);
}

static void log_stack(struct text answer, pid_t pid, int64_t time, struct stack_log *log)
{
    named_stack stack = {0};
    while (answer.length) {
        const char *before = memrchr(answer.bytes, 0, answer.length - 1);
        const char *start = before ? before + 1 : answer.bytes;
        char *rest;
        int line = (int)strtol(start, &rest, 10);
        VEC_PUSH(stack, (struct named_frame){text_of(rest + (*rest == ' ')), line});
        answer.length = (size_t)(start - answer.bytes);
    }
    stack_log_sample(log, stack_log_define(log, &stack, true, true, time), process_own_pid(pid),
                     STACK_IS_NATIVE | STACK_IS_MAIN, time, time);
    VEC_FREE(stack);
}

static void take_answer(struct native_watch *watch, pid_t pid, struct stack_log *log)
{
    int status = -1;
    struct rusage usage = {0};
    if (wait4(watch->unwinder, &status, WNOHANG, &usage) == 0)
        return;
    watch->debt += (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
                   (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND;
    char *answer = xcalloc(LONGEST_ANSWER + 1, 1);
    ssize_t size = pread(watch->answer, answer, LONGEST_ANSWER, 0);
    if (status == 0 && size > 0) {
        log_stack((struct text){answer, (size_t)size}, pid, watch->started, log);
        watch->taken = watch->started;
    } else if (watch->taken < watch->stuck_since &&
               watch->started - watch->stuck_since >= WORTH_A_NOTE) {
        stack_log_note(log, NOTE_NO_NATIVE_STACK,
                       xformat("a native stack could not be taken: %.200s. `ddptrace doctor` says "
                               "what is needed.",
                               WIFEXITED(status) ? answer : "the unwinder failed"));
    }
    free(answer);
    close(watch->answer);
    watch->unwinder = 0;
}

void native_watch_advance(struct native_watch *watch, pid_t pid, int64_t stuck_since, int64_t now,
                          struct stack_log *log)
{
    if (watch->unwinder) {
        take_answer(watch, pid, log);
    } else if (is_due(watch, stuck_since, now)) {
        watch->debt = max64(watch->debt - (now - watch->started) / CORE_SHARE, 0);
        watch->started = now;
        watch->stuck_since = stuck_since;
        start_unwinder(watch, pid);
    }
}

void native_watch_stop(struct native_watch *watch)
{
    if (!watch->unwinder)
        return;
    kill(watch->unwinder, SIGKILL);
    waitpid(watch->unwinder, NULL, 0);
    close(watch->answer);
}
