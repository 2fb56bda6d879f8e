/* What the subcommands share. */
#pragma once

#include <getopt.h>

#include "cli/sharding.h"
#include "merger/alignment.h"

enum {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_STRAGGLER = 3
};

/* Each gets the whole command line, with its own name as argv[1]. */
int command_record(int argc, char **argv);
int command_report(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_merge(int argc, char **argv);
int command_ops(int argc, char **argv);
int command_doctor(int argc, char **argv);

#define DEFAULT_FOLDER "ddptrace-run"

/* Says what is wrong and where help is, and returns STATUS_USAGE. */
int usage_error(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* getopt_long over a subcommand's arguments. It explains a wrong option itself, and returns '?'.
 * After the last option, the operands start at argv[optind + 1]. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);

/* The options that choose what report, compare and merge read. */
enum {
    OPTION_STEPS = 256,
    OPTION_RUN,
    OPTION_LAST,
    OPTION_THREADS,
    OPTION_MPI,
    OPTION_NO_MPI,
    OPTION_COMM_KERNEL,
    OPTION_OWN
};

#define THREADS_HELP                                                                               \
    "  --threads N          read N files at once (default: one for each core that may be used)\n"
#define COMM_KERNEL_HELP                                                                           \
    "  --comm-kernel NAME   kernels with NAME in their name are collectives; may be repeated\n"
#define MPI_HELP                                                                                   \
    "  --mpi, --no-mpi      share the files among the launcher's processes, or do not\n"           \
    "                       (default: if Open MPI's mpirun started this very command)\n"

struct input_choice {
    struct job_request job;
    struct step_range steps;
    int threads; /* 0 for all cores */
    enum sharding sharding;
    const char *output; /* which no input may be */
};

/* These explain a wrong value themselves. */

/* Takes one of those options with `optarg`. False for any other option too. */
bool take_input_option(const char *command, int option, struct input_choice *choice);

/* Takes what follows the options. */
string_vec operands(int argc, char **argv);

/* Takes seconds, or a number with ms, s, m, h or d. */
bool parse_duration(const char *command, const char *option, const char *text, int64_t *duration);

/* Loads and aligns the job, hands it to `use`, prints the warnings, and returns the exit status.
 * In a sharded run only the first process calls `use`. */
int with_aligned_job(const char *command, const struct input_choice *choice,
                     bool (*use)(const struct alignment *, void *, struct error *), void *context);
