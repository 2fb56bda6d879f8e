/* Fuzzes the commands with Flight Recorder dumps, as pickles and as JSON. */
#include "tests/fuzz/commands.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, "", NULL);
    return 0;
}
