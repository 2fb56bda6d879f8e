/* The options that the commands which read traces share: report, compare, merge and ops. */
#pragma once

#include "cli/options.h"
#include "cli/sharding.h"
#include "merger/alignment.h"

enum {
    OPTION_STEPS = 256,
    OPTION_RUN,
    OPTION_LAST,
    OPTION_THREADS,
    OPTION_MPI,
    OPTION_NO_MPI,
    OPTION_COMM_KERNEL
};

/* Rows for a command's table of long options. */
// clang-format off
#define OUTPUT_ROW {"output", required_argument, NULL, 'o'}
#define STEPS_ROW {"steps", required_argument, NULL, OPTION_STEPS}
#define RUN_ROW {"run", required_argument, NULL, OPTION_RUN}
#define LAST_ROW {"last", required_argument, NULL, OPTION_LAST}
#define COMM_KERNEL_ROW {"comm-kernel", required_argument, NULL, OPTION_COMM_KERNEL}
#define THREADS_ROW {"threads", required_argument, NULL, OPTION_THREADS}
#define MPI_ROW {"mpi", no_argument, NULL, OPTION_MPI}
#define NO_MPI_ROW {"no-mpi", no_argument, NULL, OPTION_NO_MPI}
// clang-format on

/* All the options that say how one job is loaded. */
#define JOB_ROWS RUN_ROW, LAST_ROW, COMM_KERNEL_ROW, THREADS_ROW, MPI_ROW, NO_MPI_ROW

/* Their lines in the help. */
#define CONTAINERS_HELP                                                                            \
    "They may be compressed, or in folders or tar or zip archives; - is standard input.\n"
#define OUTPUT_HELP                                                                                \
    "  -o, --output FILE    write there; without --format, its suffix chooses the format\n"
#define STEPS_HELP "  --steps FIRST:LAST   only these steps, both included\n"
#define RUN_HELP "  --run NAME           that run or kind of file, of those that a warning lists\n"
#define LAST_HELP "  --last TIME          only the end of the run, such as 10m\n"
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

/* Takes one of these options, with `optarg`. Explains a wrong value and returns false. Returns
 * false for any other option too. */
bool take_input_option(const char *command, int option, struct input_choice *choice);
