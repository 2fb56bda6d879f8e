/* ddptrace watch: follows a running job, and tells what changes. */
#include "watch/watch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/input_options.h"
#include "watch/alerts/alerts.h"
#include "watch/views/lines.h"
#include "watch/views/terminal.h"

// clang-format off
static const char help[] =
    "Usage: ddptrace watch [OPTION...] DIR\n"
    "Follow the job that is recorded in DIR, and say within seconds what slows or hangs it.\n"
    "On a terminal it redraws one screen; otherwise it prints a line when something changes.\n"
    "It can start before the job, follows a restart, and exits when the job has ended.\n"
    "\n"
    "  --interval TIME      between refreshes (default: 1s)\n"
    "  --hang-after TIME    how long the job must wait to count as hung (default: 60s)\n"
    "  --format FORMAT      text|json (default: text); json gives a line at each refresh\n"
    "  --once               judge the recent steps once, as report would, and exit\n"
    "  --last TIME          how much to read of what is already recorded (default: 1m)\n"
    "  --linger TIME        how long to wait for a restart once the job has ended\n"
    "                       (default: 15s after a failure, and otherwise 2s)\n"
    "  --prometheus FILE    keep the metrics in FILE, for node_exporter's textfile collector\n"
    "  --listen HOST:PORT   serve them at /metrics; with no HOST, on loopback\n"
    "  --label NAME=VALUE   a label for every metric; may be repeated\n"
    "  --on-finding COMMAND  run it for each new finding or hang, with its JSON on standard input\n"
    COMM_KERNEL_HELP
    "\n"
    "Example: ddptrace watch run\n";
// clang-format on

void help_of_watch(FILE *out)
{
    fputs(help, out);
}

#define MOST_WARNINGS 100

enum {
    OPTION_INTERVAL = OPTION_OWN,
    OPTION_HANG_AFTER,
    OPTION_FORMAT,
    OPTION_ONCE,
    OPTION_LINGER,
    OPTION_PROMETHEUS,
    OPTION_LISTEN,
    OPTION_LABEL,
    OPTION_ON_FINDING
};

struct request {
    struct input_choice input;
    struct watch_options options;
    struct alert_options alerts;
    int64_t interval;
    bool as_json;
};

struct session {
    const struct request *request;
    struct watch watch;
    struct screen screen;
    bool has_screen;
    int signals;
    struct alerts *alerts;
    string_vec warnings; /* of this run, for the end */
};

/* The screen loses them, and --once has no lines of events. */
static void keep_warnings(struct session *session)
{
    const struct request *request = session->request;
    const struct watch_state *state = &session->watch.state;
    bool keeps =
        session->has_screen || (request->options.is_once && !(request->as_json && state->run));
    VEC_EACH (event, state->events) {
        if (event->kind == EVENT_RUN)
            string_vec_free(&session->warnings);
        else if (event->kind == EVENT_WARNING && keeps && session->warnings.count < MOST_WARNINGS)
            VEC_PUSH(session->warnings, xstrdup(event->text));
    }
}

/* False if the output has gone. */
static bool show(struct session *session)
{
    const struct watch_state *state = &session->watch.state;
    if (session->has_screen) {
        screen_take_events(&session->screen, state);
        terminal_draw(&session->screen, state);
    } else if (session->request->as_json) {
        lines_write_json(stdout, state);
    } else if (!session->request->options.is_once) {
        lines_write_events(stdout, state);
    }
    return fflush(stdout) == 0 && !ferror(stdout);
}

/* What stays on the terminal, or all that --once prints. */
static void show_last(const struct watch_state *state)
{
    char *status = state_describe_status(state), *text = state_describe(state);
    if (!text_starts(text_of(text), status))
        puts(status);
    puts(text);
    free(status);
    free(text);
}

static int catch_signals(bool has_screen)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH, SIGTSTP};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        /* nohup ignores SIGHUP, but a blocked signal would come all the same. */
        bool is_ignored = numbers[i] == SIGHUP && sigaction(SIGHUP, NULL, &action) == 0 &&
                          action.sa_handler == SIG_IGN;
        if (!is_ignored && (has_screen || numbers[i] != SIGTSTP))
            sigaddset(&caught, numbers[i]);
    }
    signal(SIGPIPE, SIG_IGN);
    int signals = signalfd(-1, &caught, SFD_CLOEXEC);
    if (signals >= 0)
        sigprocmask(SIG_BLOCK, &caught, NULL);
    return signals;
}

/* False if the user wants no more, or the reader of a pipe has gone. */
static bool wait_until(struct session *session, int64_t time)
{
    do {
        struct pollfd files[] = {{session->signals, POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
        struct signalfd_siginfo caught;
        int64_t left = min64(max64(time - monotonic_ns(), 0), 3600 * SECOND);
        if (poll(files, COUNT_OF(files), (int)((left + MILLISECOND - 1) / MILLISECOND)) <= 0)
            continue;
        if (files[1].revents || read(session->signals, &caught, sizeof caught) != sizeof caught ||
            (caught.ssi_signo != SIGWINCH && caught.ssi_signo != SIGTSTP))
            return false;
        if (caught.ssi_signo == SIGTSTP) {
            terminal_leave();
            raise(SIGSTOP);
            terminal_enter();
        }
        if (session->has_screen) {
            terminal_draw(&session->screen, &session->watch.state);
            fflush(stdout);
        }
    } while (monotonic_ns() < time);
    return true;
}

static int status_after_failed_write(void)
{
    if (errno == EPIPE)
        return STATUS_DONE;
    say("cannot write to standard output: %s", strerror(errno));
    return STATUS_FAILED;
}

static int follow(struct session *session)
{
    struct watch *watch = &session->watch;
    for (int64_t now = monotonic_ns(), due = now;; now = monotonic_ns()) {
        watch_refresh(watch, now);
        alerts_update(session->alerts, &watch->state);
        keep_warnings(session);
        bool is_last = watch->options.is_once || watch_is_done(watch, now);
        if ((now >= due || watch->state.events.count || is_last) && !show(session))
            return status_after_failed_write();
        due = now >= due ? now + session->request->interval : due;
        if (is_last || !wait_until(session, watch_next_refresh(watch, now, due)))
            return STATUS_DONE;
    }
}

static int watch_folder(const struct request *request, const char *folder)
{
    struct stat status;
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return usage_error("watch", "%s is no folder", folder);
    tune_allocator();
    bool is_once = request->options.is_once;
    struct session session = {request,
                              {request->options, .folder = {folder, request->input.job.needs,
                                                            .recent = request->input.job.last}},
                              .has_screen = !request->as_json && !is_once && terminal_is_usable()};
    struct error error;
    session.alerts = alerts_open(&request->alerts, session.has_screen, &error);
    if (!session.alerts) {
        say("%s", error.text);
        return STATUS_FAILED;
    }
    session.signals = catch_signals(session.has_screen);
    if (session.has_screen) {
        setvbuf(stdout, NULL, _IOFBF, 0);
        terminal_enter();
    }
    int result = follow(&session);
    terminal_leave();
    VEC_EACH (warning, session.warnings)
        say("warning: %s", *warning);
    if (is_once && !session.watch.state.run) {
        say("%s holds no rank file that can be read", folder);
        result = STATUS_FAILED;
    } else if (session.has_screen || (is_once && !request->as_json)) {
        show_last(&session.watch.state);
    }
    if (!is_once && request->options.linger == UNKNOWN && watch_came_late(&session.watch)) {
        fflush(stdout);
        say("that run had ended before watch began; to wait for the next, give --linger 1h");
    }
    if (!alerts_close(session.alerts))
        result = STATUS_FAILED;
    string_vec_free(&session.warnings);
    string_vec_free(&session.screen.events);
    watch_free(&session.watch);
    return result;
}

static bool take_option(struct request *request, int option)
{
    struct error error;
    switch (option) {
    case OPTION_PROMETHEUS:
        request->alerts.file = optarg;
        return true;
    case OPTION_LISTEN:
        request->alerts.address = optarg;
        return true;
    case OPTION_ON_FINDING:
        request->alerts.command = optarg;
        return true;
    case OPTION_LABEL:
        if (metrics_add_label(&request->alerts.labels, optarg, &error))
            return true;
        usage_error("watch", "%s", error.text);
        return false;
    case OPTION_INTERVAL:
        return parse_duration("watch", "--interval", optarg, &request->interval);
    case OPTION_HANG_AFTER:
        return parse_duration("watch", "--hang-after", optarg, &request->options.hang_after);
    case OPTION_LINGER:
        request->options.linger = 0;
        return strcmp(optarg, "0") == 0 ||
               parse_duration("watch", "--linger", optarg, &request->options.linger);
    case OPTION_ONCE:
        request->options.is_once = true;
        return true;
    case OPTION_FORMAT:
        request->as_json = strcmp(optarg, "json") == 0;
        if (request->as_json || strcmp(optarg, "text") == 0)
            return true;
        usage_error("watch", "--format takes text or json, not '%s'", optarg);
        return false;
    default:
        return take_input_option("watch", option, &request->input);
    }
}

int command_watch(int argc, char **argv)
{
    static const struct option options[] = {
        {"interval", required_argument, NULL, OPTION_INTERVAL},
        {"hang-after", required_argument, NULL, OPTION_HANG_AFTER},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"once", no_argument, NULL, OPTION_ONCE},
        {"linger", required_argument, NULL, OPTION_LINGER},
        {"prometheus", required_argument, NULL, OPTION_PROMETHEUS},
        {"listen", required_argument, NULL, OPTION_LISTEN},
        {"label", required_argument, NULL, OPTION_LABEL},
        {"on-finding", required_argument, NULL, OPTION_ON_FINDING},
        LAST_ROW,
        COMM_KERNEL_ROW,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.input.job.last = 60 * SECOND,
                              .options = {DEFAULT_HANG_AFTER, .linger = UNKNOWN},
                              .interval = SECOND};
    for (int option; (option = next_option(argc, argv, ":h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_watch);
        if (!take_option(&request, option))
            return STATUS_USAGE;
    }
    string_vec folders = operands(argc, argv);
    if (folders.count != 1)
        return usage_error("watch", "watch needs one folder to follow");
    return watch_folder(&request, folders.items[0]);
}
