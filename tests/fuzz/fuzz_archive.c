/* Fuzzes the commands with archives and packed files. libarchive itself is not instrumented. */
#include "tests/fuzz/commands.h"
#include "trace/load/unpack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, "", NULL);
    unpack_forget();
    return 0;
}
