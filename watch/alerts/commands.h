/* Runs the user's command beside `watch`, which never waits for it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/memory.h"

struct commands {
    bool drops_output;  /* or else it goes to our standard error */
    VEC(pid_t) running; /* oldest first */
};

/* Only `command` reaches the shell. `input` is its standard input. */
void commands_start(struct commands *commands, const char *command, const char *input,
                    string_vec *warnings);

/* Tells of those that have failed. */
void commands_reap(struct commands *commands, string_vec *warnings);

/* Waits a few seconds for them, and frees the list. */
void commands_finish(struct commands *commands, string_vec *warnings);
