/* The process that the user starts. launch.h describes it and its two children. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "collector/clock/master.h"
#include "collector/launcher/environment.h"
#include "collector/launcher/signals.h"
#include "collector/recorder/recorder.h"

/* A recorder that takes longer than this, as on a dead file server, is left behind. */
#define RECORDER_TIMEOUT_S 15
#define RECORDER_NAME "ddp-recorder"

static void hide_from_pkill(char **words)
{
    for (; *words; words++)
        memset(*words, 0, strlen(*words));
}

/* `pkill -f ddptrace` must not hit the recorder. A signal that it gets too is taken for one to the
 * whole process group, and is not passed on. */
static void rename_process(char **argv)
{
    size_t room = strlen(argv[0]);
    hide_from_pkill(argv);
    snprintf(argv[0], room + 1, "%s", RECORDER_NAME);
    prctl(PR_SET_NAME, RECORDER_NAME);
}

static void become_recorder(const struct launch *launch, const struct placement *placement,
                            struct signal_relay *relay, int supervisor)
{
    struct launch own = *launch;
    char *folder = xstrdup(launch->folder);
    char *address = launch->master_address ? xstrdup(launch->master_address) : NULL;
    own.folder = folder;
    own.master_address = address;
    rename_process(launch->argv);
    /* Whoever feeds or reads the command must see its pipes close when it ends. */
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    signal_relay_witness(relay);
    recorder_run(&own, placement, supervisor);
    free(folder);
    free(address);
    exit(0);
}

/* Returns the link to the recorder, or -1. */
static int start_recorder(const struct launch *launch, const struct placement *placement,
                          struct signal_relay *relay)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return -1;
    /* A launcher may have been started with a standard stream closed. */
    for (int i = 0; i < 2; i++) {
        int moved = fcntl(pair[i], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(pair[i]);
        pair[i] = moved;
    }
    relay->recorder = fork();
    if (relay->recorder == 0) {
        close(pair[0]);
        become_recorder(launch, placement, relay, pair[1]);
    }
    close(pair[1]);
    return pair[0];
}

static bool await_recorder(int link, int64_t seconds)
{
    return link >= 0 && poll(&(struct pollfd){link, POLLIN, 0}, 1, (int)seconds * 1000) > 0;
}

static void prepare_environment(const struct launch *launch, const struct placement *placement,
                                int link)
{
    struct recorder_ready ready;
    if (!await_recorder(link, launch->config.rendezvous_timeout_s + RECORDER_TIMEOUT_S) ||
        recv(link, &ready, sizeof ready, 0) != sizeof ready) {
        say("rank %d runs unrecorded: the recorder did not start, or %s does not answer",
            placement->rank, launch->folder);
        ready = (struct recorder_ready){.master = master_from_launcher(launch, placement)};
    }
    if (launch->config.set_environment)
        environment_add_ranks(launch, placement, &ready.master);
    if (ready.channel[0])
        environment_add_collector(&launch->config, ready.channel);
}

/* Returns the command's pid, or -1 with errno set. */
static pid_t start_command(char **command, const struct signal_relay *relay)
{
    int report[2], failure = 0;
    pid_t supervisor = getpid();
    if (pipe2(report, O_CLOEXEC) != 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        /* The one signal that cannot be relayed. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal_relay_undo(relay);
        if (getppid() == supervisor)
            execvp(command[0], command);
        failure = errno;
        _exit(write(report[1], &failure, sizeof failure) < 0);
    }
    failure = pid < 0 ? errno : 0;
    close(report[1]);
    if (pid > 0 && read(report[0], &failure, sizeof failure) > 0)
        waitpid(pid, NULL, 0);
    close(report[0]);
    errno = failure;
    return failure ? -1 : pid;
}

static void stop_recorder(int link, const struct signal_relay *relay, const struct launch *launch)
{
    pid_t recorder = relay->recorder;
    int status = relay->recorder_status;
    char ignored[sizeof(struct recorder_ready)];
    while (await_recorder(link, RECORDER_TIMEOUT_S)) {
        if (recv(link, ignored, sizeof ignored, 0) > 0)
            continue;
        if (recorder > 0)
            waitpid(recorder, &status, 0);
        if (status != 0)
            say("the recorder failed, so the files in %s may end early", launch->folder);
        return;
    }
    if (recorder > 0 && kill(recorder, SIGKILL) == 0)
        say("gave up waiting for %s; the files there may end early", launch->folder);
}

int launch_run(const struct launch *launch)
{
    struct placement placement = placement_find(environ);
    struct signal_relay relay;
    signal_relay_init(&relay, launch->config.window_signal);
    int link = start_recorder(launch, &placement, &relay);

    /* Until there is a command to relay them to, signals act on us. */
    sigprocmask(SIG_SETMASK, &relay.original_mask, NULL);
    prepare_environment(launch, &placement, link);
    sigprocmask(SIG_BLOCK, &relay.relayed, NULL);

    struct command_status news = {.pid = start_command(launch->command, &relay)};
    if (news.pid < 0) {
        /* The statuses that a shell gives. */
        news = (struct command_status){.wait_status = W_EXITCODE(errno == ENOENT ? 127 : 126, 0)};
        say("cannot run %s: %s", launch->command[0], strerror(errno));
    } else {
        /* `pkill -f train.py` would reach the command twice: by itself, and through us. */
        hide_from_pkill(launch->command);
        send(link, &news, sizeof news, MSG_NOSIGNAL);
        while (!signal_relay_run(&relay, news.pid, &news.wait_status)) {
            news.window_signals++;
            send(link, &news, sizeof news, MSG_NOSIGNAL | MSG_DONTWAIT);
        }
    }
    news.ended = true;
    send(link, &news, sizeof news, MSG_NOSIGNAL);
    stop_recorder(link, &relay, launch);

    if (!WIFSIGNALED(news.wait_status))
        return WEXITSTATUS(news.wait_status);
    die_of_signal(WTERMSIG(news.wait_status));
    return 128 + WTERMSIG(news.wait_status);
}
