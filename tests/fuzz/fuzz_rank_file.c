/* Fuzzes the commands with rank files. */
#include "tests/fuzz/commands.h"
#include "trace/format/rank_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, RANK_FILE_SUFFIX,
                make_rank_file);
    return 0;
}
