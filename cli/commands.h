/* The subcommands and their exit statuses. */
#pragma once

#include <stdio.h>

enum {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_STRAGGLER = 3,
    STATUS_FOUND = 4 /* something that --fail-on lists */
};

/* Each gets the whole command line, with its own name as argv[1]. */
int command_record(int argc, char **argv);
int command_watch(int argc, char **argv);
int command_report(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_merge(int argc, char **argv);
int command_ops(int argc, char **argv);
int command_doctor(int argc, char **argv);

/* The text of --help. Completion and the man page are made from it, so keep to its form: an
 * option's entry starts with two spaces and a dash, and lists the values that it takes as a|b|c. */
void help_of_record(FILE *out);
void help_of_watch(FILE *out);
void help_of_report(FILE *out);
void help_of_compare(FILE *out);
void help_of_merge(FILE *out);
void help_of_ops(FILE *out);
void help_of_doctor(FILE *out);

#define DEFAULT_FOLDER "ddptrace-run"
