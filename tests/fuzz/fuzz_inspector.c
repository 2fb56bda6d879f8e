/* Fuzzes the commands with the logs of NCCL's Inspector. */
#include "tests/fuzz/commands.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, ".log", NULL);
    return 0;
}
