/* Dispatches to a subcommand. */
#include <errno.h>
#include <stdio.h>

#include "base/version.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/options.h"
#include "cli/spelling.h"
#include "collector/stacks/unwinder.h"

static const char help[] =
    "Usage: ddptrace COMMAND [OPTION...]\n"
    "Say what slows a distributed training job, and what fixing it would gain.\n"
    "\n"
    "  record   run a program and leave one file per rank\n"
    "  watch    follow a running job, and say when it slows or hangs\n"
    "  report   say what to fix, from rank files, traces, Flight Recorder dumps or logs\n"
    "  compare  show what changed between two runs\n"
    "  merge    write all ranks as one timeline on one clock\n"
    "  ops      show PyTorch's operator table for every rank, from traces or logs\n"
    "  doctor   say what would be captured on this machine\n"
    "\n"
    "  mpirun -n 8 ddptrace record -o run -- python train.py\n"
    "  ddptrace watch run\n"
    "  ddptrace report run\n"
    "  ddptrace merge run -o run.json.gz\n"
    "\n"
    "'ddptrace COMMAND --help' lists a command's options; --version gives the version.\n";

static const struct {
    const char *name;
    int (*run)(int, char **);
    void (*write_help)(FILE *);
} commands[] = {
    {"record", command_record, help_of_record},    {"report", command_report, help_of_report},
    {"compare", command_compare, help_of_compare}, {"merge", command_merge, help_of_merge},
    {"watch", command_watch, help_of_watch},       {"ops", command_ops, help_of_ops},
    {"doctor", command_doctor, help_of_doctor},
};

static int complete(string_vec words)
{
    if (words.count == 1)
        completion_of_command(help, words.items[0]);
    for (size_t i = 0; words.count > 1 && i < COUNT_OF(commands); i++)
        if (!strcmp(words.items[0], commands[i].name))
            completion_of_argument(commands[i].write_help, words.items[words.count - 2],
                                   VEC_LAST(words));
    return STATUS_DONE;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        fputs(help, stderr);
        return STATUS_USAGE;
    }
    if (argc == 3 && !strcmp(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        return fputs(help, stdout) < 0;
    if (!strcmp(argv[1], "--version"))
        return puts("ddptrace " DDPTRACE_VERSION) < 0;
    if (!strcmp(argv[1], COMPLETION_COMMAND))
        return complete((string_vec){argv + 2, .count = argc - 2});
    if (argc == 3 && !strcmp(argv[1], UNWINDER_COMMAND))
        return unwinder_run((pid_t)text_to_int(text_of(argv[2])));
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(argv[1], commands[i].name))
            return commands[i].run(argc, argv);
    struct guess guess = {.word = text_of(argv[1])};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        spelling_consider(&guess, commands[i].name);
    spelling_consider(&guess, "--version");
    spelling_consider(&guess, "--help");
    if (guess.best)
        return usage_error("", "'%s' is not a command (did you mean '%s'?)", argv[1], guess.best);
    return usage_error("", "'%s' is not a command", argv[1]);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (status != STATUS_DONE || fflush(stdout) == 0)
        return status;
    say("cannot write to standard output: %s", strerror(errno));
    return STATUS_FAILED;
}
