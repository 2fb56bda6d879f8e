/* `ddptrace record` is three processes:
 *
 *   supervisor   starts the other two, passes signals on, and ends as the command does
 *   command      the user's program, with libddptrace.so preloaded
 *   recorder     does all disk and network work, so that its troubles cannot touch the command */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "collector/config/config.h"
#include "collector/config/placement.h"

struct launch {
    const char *folder;
    struct record_config config;
    const char *master_address; /* from a flag, or NULL */
    int master_port;            /* from a flag, or 0 */
    char **command;
    char **argv; /* of the whole process */
};

/* Returns the command's exit status, or dies of the signal that it died of. */
int launch_run(const struct launch *launch);

/* The rest is how the supervisor and the recorder talk, over a socket pair. */

/* Where PyTorch's ranks meet. */
struct master {
    char address[HOST_SIZE]; /* empty when unknown */
    int port;
};

/* From the recorder, once. */
struct recorder_ready {
    struct master master;
    char channel[64]; /* empty if there will be no recording */
};

/* From the supervisor, when the command starts, at the window's signal, and when it has ended. */
struct command_status {
    pid_t pid;
    unsigned window_signals; /* so far */
    bool ended;
    int wait_status;
};
