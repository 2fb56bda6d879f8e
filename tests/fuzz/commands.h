/* Runs the real commands on a fuzzer's input, so that the code behind each parser is fuzzed too. */
#pragma once

#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the bytes up to the next separator, and moves past the separator. */
struct text take_part(struct text *rest, const char *separator);

/* A fuzzer cannot guess a checksum. Unless the part is a whole file, it is unpacked chunks, each
 * after its time, with "\n##\n" between them. */
void make_rank_file(struct text part, byte_vec *file);

enum command_set {
    ALL_COMMANDS,
    TABLE_COMMANDS
};

/* The first byte chooses the command, and the rest is up to four files with "\n@@\n" between them.
 * A single one is given as two ranks. `make_file` may be NULL. Aborts if a result is not valid. */
void run_command(struct text input, enum command_set set, const char *suffix,
                 void (*make_file)(struct text part, byte_vec *file));
