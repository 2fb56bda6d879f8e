#include "collector/launcher/signals.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"

#define WITNESS_WAIT_MS 50
#define WITNESS_MEMORY SECOND

void signal_relay_init(struct signal_relay *relay, int own_signal)
{
    *relay = (struct signal_relay){.own_signal = own_signal};
    if (own_signal)
        signal(own_signal, SIG_IGN);
    /* The terminal must stop us with the command, and our own faults must end us. */
    static const int kept[] = {SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigfillset(&relay->relayed);
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        sigdelset(&relay->relayed, kept[i]);
    sigprocmask(SIG_BLOCK, &relay->relayed, &relay->original_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &relay->original_child_action);
    void *shared = mmap(NULL, NSIG * sizeof *relay->witnessed, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    relay->witnessed = shared == MAP_FAILED ? NULL : shared;
}

static void *witness(void *context)
{
    const struct signal_relay *relay = context;
    for (int signal_number;
         (signal_number = sigwaitinfo(&relay->relayed, NULL)) > 0 || errno == EINTR;)
        if (signal_number > 0)
            relay->witnessed[signal_number] = monotonic_ns();
    return NULL;
}

void signal_relay_witness(struct signal_relay *relay)
{
    pthread_t thread;
    if (relay->witnessed && pthread_create(&thread, NULL, witness, relay) == 0)
        pthread_detach(thread);
}

void signal_relay_undo(const struct signal_relay *relay)
{
    sigaction(SIGCHLD, &relay->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
}

static bool reached_command(struct signal_relay *relay, int signal_number, pid_t command)
{
    if (!relay->witnessed || getpgid(command) != getpgrp())
        return false;
    int64_t since = max64(relay->command_start, monotonic_ns() - WITNESS_MEMORY);
    for (int waited = 0; waited < WITNESS_WAIT_MS; waited++) {
        if (atomic_exchange(&relay->witnessed[signal_number], 0) >= since)
            return true;
        poll(NULL, 0, 1);
    }
    return false;
}

/* As a container's first process we also inherit its orphans, which nobody else can reap. */
static bool has_news(struct signal_relay *relay, pid_t command, int *status)
{
    pid_t child, wanted = getpid() == 1 ? -1 : command;
    while ((child = waitpid(wanted, status, WNOHANG | WUNTRACED | WCONTINUED)) > 0 &&
           child != command)
        if (child == relay->recorder && !WIFSTOPPED(*status) && !WIFCONTINUED(*status))
            relay->recorder_status = *status;
    return child != 0;
}

bool signal_relay_run(struct signal_relay *relay, pid_t command, int *wait_status)
{
    relay->command_start = relay->command_start ? relay->command_start : monotonic_ns();
    bool command_stopped = false, stop_requested = false;
    for (;;) {
        int status = 0;
        if (has_news(relay, command, &status)) {
            if (!WIFSTOPPED(status) && !WIFCONTINUED(status)) {
                *wait_status = status;
                return true;
            }
            command_stopped = WIFSTOPPED(status);
            continue;
        }
        /* A shell waits for us to stop, but the command may choose not to. */
        if (command_stopped && stop_requested) {
            stop_requested = false;
            raise(SIGSTOP);
        }
        siginfo_t info;
        int signal_number = sigwaitinfo(&relay->relayed, &info);
        if (signal_number <= 0 || signal_number == SIGCHLD)
            continue;
        if (signal_number == relay->own_signal)
            return false;
        stop_requested = signal_number == SIGTSTP || (stop_requested && signal_number != SIGCONT);
        /* What we raised on ourselves, or the command sent to its parent, is not for it. */
        bool ours = info.si_code == SI_USER && (info.si_pid == getpid() || info.si_pid == command);
        if (!reached_command(relay, signal_number, command) && !ours)
            kill(command, signal_number);
    }
}

void die_of_signal(int signal_number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    prctl(PR_SET_DUMPABLE, 0);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
}
