/* Runs the user's command beside `watch`, which never waits for it. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

struct running_command {
    pid_t pid;
    int output; /* a nameless file with what it printed */
};

typedef VEC(struct running_command) command_vec; /* oldest first */

/* Only `command` reaches the shell. `input` is its standard input. */
void commands_start(command_vec *running, const char *command, const char *input,
                    string_vec *warnings);

/* Tells of those that have failed. */
void commands_reap(command_vec *running, string_vec *warnings);

/* Waits a few seconds for them, and frees the list. */
void commands_finish(command_vec *running, string_vec *warnings);
