/* What stops a command (an error), and what it got past (warnings). */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct error {
    char text[2048];
};

void error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the error and yields false: `return FAIL(error, "%s: empty", path);` */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)

/* Adds one sentence to a list of warnings. */
#define WARN(warnings, ...) warnings_take(warnings, xformat(__VA_ARGS__))
void warnings_take(string_vec *warnings, char *sentence);

/* Prints "ddptrace: ..." on standard error in one write, so that ranks' lines do not mix. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
