/* Parses a subcommand's arguments, and explains the wrong ones. */
#pragma once

#include <getopt.h>

#include "base/error.h"
#include "base/text.h"

/* The first id for a subcommand's own long options. The shared ones are in input_options.h. */
#define OPTION_OWN 512

/* Says what is wrong and where help is, and returns STATUS_USAGE. */
int usage_error(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* getopt_long over a subcommand's arguments. It explains a wrong option itself, and returns '?'.
 * After the last option, the operands start at argv[optind + 1]. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);

/* Writes a help to standard output, and returns the exit status. */
int print_help(void (*write_help)(FILE *));

/* The arguments that follow the options. They are borrowed from argv. */
string_vec operands(int argc, char **argv);

/* These explain a wrong value themselves, and return false. */

/* Takes seconds, or a number with ms, s, m, h or d. */
bool parse_duration(const char *command, const char *option, const char *text, int64_t *duration);

/* Appends the ranks of a value of --ranks. */
bool parse_ranks(const char *command, const char *text, int_vec *ranks);
