/* Runs a check in a child process, where a library can crash or hang and do no harm. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct answer {
    char text[4096]; /* what the check wrote to its stream, which is also its standard output */
};

/* False if the check said so, with the first line of its answer as the error; or if it died. */
bool run_isolated(bool (*check)(FILE *out, const char *argument), const char *argument,
                  int timeout_s, struct answer *answer, struct error *error);
