/* Words for the commands that we suggest. */
#pragma once

#include "base/memory.h"

/* Appends the word, in quotes if a shell would otherwise split or expand it. */
void shell_add_word(byte_vec *line, const char *word);
