/* The check of stack sampling. As in a recording, the reader is a sibling of what it reads. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "collector/doctor/doctor.h"
#include "collector/doctor/isolated.h"
#include "collector/stacks/libdw.h"
#include "collector/stacks/python_threads.h"

#define TIMEOUT_S 20
#define SCRIPT "import os; os.write(1, b'.'); os.read(0, 1)"

/* Python if it can be run, and otherwise this program. It waits until `link` is closed. */
static pid_t start_subject(const char *python, int *link)
{
    int in[2], out[2];
    if (pipe2(in, O_CLOEXEC) != 0 || pipe2(out, O_CLOEXEC) != 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        close(in[1]);
        dup2(in[0], STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
        prctl(PR_SET_PTRACER, getppid());
        if (python)
            execlp(python, python, "-c", SCRIPT, (char *)NULL);
        _exit(python || write(STDOUT_FILENO, ".", 1) != 1 || read(STDIN_FILENO, &(char){0}, 1));
    }
    close(in[0]);
    close(out[1]);
    bool is_ready = child > 0 &&
                    poll(&(struct pollfd){out[0], POLLIN, 0}, 1, TIMEOUT_S * 1000) > 0 &&
                    read(out[0], &(char){0}, 1) == 1;
    close(out[0]);
    *link = in[1];
    if (is_ready)
        return child;
    close(in[1]);
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    return python ? start_subject(NULL, link) : -1;
}

/* Answers with an enum python_presence and the version. */
static bool read_subject(FILE *out, const char *subject)
{
    static struct pass pass;
    static struct python_threads threads;
    pid_t pid = (pid_t)text_to_int(text_of(subject));
    struct image_mark mark;
    struct python_runtime runtime;
    if (!image_mark_take(pid, &mark)) {
        fputs(strerror(errno), out);
        return false;
    }
    enum python_presence presence = python_runtime_find(&runtime, pid);
    if (presence == PYTHON_FOUND) {
        stack_log_init(&pass.log, DEEPEST_STACK);
        pass.now = monotonic_ns();
        python_threads_init(&threads, &runtime, 0);
        python_threads_sample(&threads, &pass, pass.now);
        if (!pass.named.count || !text_starts(pass.named.items->function, "<module>\n"))
            presence = PYTHON_UNKNOWN;
    }
    return fprintf(out, "%d %d", presence, runtime.layout.minor) > 0;
}

static int yama_scope(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    int digit = file ? fgetc(file) : '0';
    if (file)
        fclose(file);
    return digit - '0';
}

/* The kernel gives the files of such a process to root. */
static bool is_undumpable(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", (int)pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid != geteuid();
}

static const char *how_to_allow(pid_t subject)
{
    if (yama_scope() == 3)
        return "Yama forbids it until a reboot: set kernel.yama.ptrace_scope to 1 in "
               "/etc/sysctl.d.";
    if (yama_scope() == 2)
        return "Yama forbids it: run sysctl kernel.yama.ptrace_scope=1, or grant CAP_SYS_PTRACE.";
    if (is_undumpable(subject))
        return "That Python is not dumpable: use a readable copy with no setuid bit or "
               "capabilities.";
    if (prctl(PR_GET_SECCOMP) > 0)
        return "Allow process_vm_readv and ptrace in the seccomp profile; for Docker, "
               "--cap-add SYS_PTRACE.";
    return "Allow ptrace between the user's own processes in SELinux, AppArmor or the container.";
}

static void describe_python(struct doctor *doctor, const char *answer)
{
    char *rest;
    long presence = strtol(answer, &rest, 10), minor = strtol(rest, NULL, 10);
    if (presence == PYTHON_FOUND)
        doctor_add(doctor, "stacks", GRADE_OK, NULL, "read from Python 3.%ld, %d times a second",
                   minor, (int)doctor->config->stack_hz);
    else if (presence == PYTHON_UNKNOWN)
        doctor_add(doctor, "stacks", GRADE_PARTLY,
                   "Use a release of CPython " PYTHON_VERSIONS ". All else is still recorded.",
                   "the stacks of %s cannot be read", doctor->python);
    else
        doctor_add(doctor, "stacks", GRADE_NONE, NULL,
                   "reading is allowed, but %s is not there or is not CPython itself",
                   doctor->python);
}

static bool load_libdw(FILE *out, const char *unused)
{
    struct libdw libdw;
    struct error error;
    (void)unused;
    return libdw_load(&libdw, &error) || fputs(error.text, out) < 0;
}

static void check_unwinder(struct doctor *doctor)
{
    struct answer answer;
    struct error error;
    if (run_isolated(load_libdw, NULL, TIMEOUT_S, &answer, &error))
        doctor_add(doctor, "libdw", GRADE_OK, NULL,
                   "a stuck C or Fortran rank gets a native stack");
    else
        doctor_add(doctor, "libdw", GRADE_NONE,
                   "For the stack of a stuck C or Fortran rank, install " LIBDW_PACKAGE ".", "%s",
                   error.text);
}

void doctor_check_stacks(struct doctor *doctor)
{
    if (!doctor->config->stack_hz) {
        doctor_add(doctor, "stacks", GRADE_NONE, NULL, "the config turns sampling off");
        return;
    }
    int link = -1;
    pid_t subject = start_subject(doctor->python, &link);
    if (subject < 0) {
        doctor_add(doctor, "stacks", GRADE_NONE, NULL,
                   "cannot be checked: no process can be started");
        return;
    }
    struct answer answer;
    struct error error;
    char *number = xformat("%d", (int)subject);
    if (run_isolated(read_subject, number, TIMEOUT_S, &answer, &error))
        describe_python(doctor, answer.text);
    else
        doctor_add(doctor, "stacks", GRADE_PARTLY, how_to_allow(subject),
                   "the job's memory may not be read (%s), so it gets no stacks", error.text);
    free(number);
    close(link);
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    check_unwinder(doctor);
}
