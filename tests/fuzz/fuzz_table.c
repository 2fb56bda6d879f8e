/* Fuzzes the commands with logs that hold operator tables. */
#include "tests/fuzz/commands.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, TABLE_COMMANDS, ".txt", NULL);
    return 0;
}
