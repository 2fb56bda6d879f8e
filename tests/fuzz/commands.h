/* Runs the real commands on what a fuzzer made, so that all behind a parser is tried with it. */
#pragma once

#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes the bytes up to the next separator, and that too. */
struct text take_part(struct text *rest, const char *separator);

enum command_set {
    ALL_COMMANDS,
    TABLE_COMMANDS
};

/* The first byte chooses the command, and the rest is up to four files with "\n@@\n" between them.
 * A single one is given as two ranks. `make_file` may be NULL. Aborts if a result is not valid. */
void run_command(struct text input, enum command_set set, const char *suffix,
                 void (*make_file)(struct text part, byte_vec *file));
