#include "collector/doctor/isolated.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"

static void become_check(bool (*check)(FILE *, const char *), const char *argument, int out)
{
    int null = open("/dev/null", O_RDWR);
    prctl(PR_SET_DUMPABLE, 0);
    dup2(out, STDOUT_FILENO);
    dup2(null, STDIN_FILENO);
    dup2(null, STDERR_FILENO);
    bool passed = check(stdout, argument);
    fflush(stdout);
    _exit(!passed);
}

/* False if time ran out. */
static bool read_answer(int link, int64_t deadline, struct answer *answer)
{
    size_t used = 0;
    for (int64_t left; (left = deadline - monotonic_ns()) > 0;) {
        if (poll(&(struct pollfd){link, POLLIN, 0}, 1, (int)(left / MILLISECOND) + 1) <= 0)
            continue;
        ssize_t count = read(link, answer->text + used, sizeof answer->text - 1 - used);
        if (count <= 0)
            return true;
        used += count;
    }
    return false;
}

bool run_isolated(bool (*check)(FILE *out, const char *argument), const char *argument,
                  int timeout_s, struct answer *answer, struct error *error)
{
    int pair[2], status = 0;
    *answer = (struct answer){""};
    fflush(stdout);
    if (pipe2(pair, O_CLOEXEC) != 0)
        return FAIL(error, "cannot be checked: %s", strerror(errno));
    pid_t child = fork();
    if (child == 0)
        become_check(check, argument, pair[1]);
    close(pair[1]);
    bool in_time = child > 0 && read_answer(pair[0], monotonic_ns() + timeout_s * SECOND, answer);
    close(pair[0]);
    if (child < 0)
        return FAIL(error, "cannot be checked: no process can be started");
    if (!in_time) { /* not waited for: inside a driver, even this may not end it */
        kill(child, SIGKILL);
        return FAIL(error, "gave no answer in %d s", timeout_s);
    }
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        return FAIL(error, "crashed when asked (%s)", strsignal(WTERMSIG(status)));
    return status == 0 || FAIL(error, "%.*s", (int)strcspn(answer->text, "\n"),
                               answer->text[0] ? answer->text : "failed");
}
