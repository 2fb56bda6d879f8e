/* ddptrace record: runs a command under the recorder. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "collector/config/launch.h"

static const char help[] =
    "Usage: ddptrace record [OPTION...] -- COMMAND...\n"
    "Run COMMAND unchanged and leave one file per rank. Exits as COMMAND does.\n"
    "Start it under mpirun, srun or torchrun, around torchrun, or alone.\n"
    "\n"
    "  -o, --output DIR     where the files go (default: ddptrace-run); best shared by all hosts\n"
    "  --config FILE        a JSON file of settings, or a preset: full|light|window\n"
    "  --master-addr HOST   MASTER_ADDR for PyTorch: where rank 0 runs\n"
    "  --master-port PORT   MASTER_PORT for PyTorch\n"
    "\n"
    "Example: mpirun -n 8 ddptrace record -o run -- python train.py\n";

void help_of_record(FILE *out)
{
    fputs(help, out);
}

enum {
    OPTION_CONFIG = OPTION_OWN,
    OPTION_MASTER_ADDRESS,
    OPTION_MASTER_PORT
};

int command_record(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"master-addr", required_argument, NULL, OPTION_MASTER_ADDRESS},
        {"master-port", required_argument, NULL, OPTION_MASTER_PORT},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct launch launch = {.folder = DEFAULT_FOLDER, .config = config_defaults(), .argv = argv};
    struct error error;
    for (int option; (option = next_option(argc, argv, "+:o:h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_record);
        if (option == '?')
            return STATUS_USAGE;
        if (!optarg[0])
            return usage_error("record", "an option's value is empty");
        if (option == 'o') {
            launch.folder = optarg;
        } else if (option == OPTION_MASTER_ADDRESS) {
            launch.master_address = optarg;
        } else if (option == OPTION_MASTER_PORT) {
            int64_t port = text_to_int(text_of(optarg));
            if (port < 1 || port > UINT16_MAX)
                return usage_error("record", "--master-port takes 1 to 65535, not '%s'", optarg);
            launch.master_port = (int)port;
        } else if (!config_load(&launch.config, optarg, &error)) {
            say("%s", error.text);
            return STATUS_FAILED;
        }
    }
    launch.command = argv + optind + 1;
    if (!launch.command[0])
        return usage_error("record", "record needs a command to run");
    return launch_run(&launch);
}
