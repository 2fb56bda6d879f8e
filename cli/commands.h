/* The subcommands and their exit statuses. */
#pragma once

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

#define DEFAULT_FOLDER "ddptrace-run"
