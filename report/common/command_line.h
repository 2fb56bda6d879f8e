/* Commands for the user to copy. */
#pragma once

#include "trace/load/job.h"

/* Quoted for a shell if need be. The caller frees it. */
char *shell_word(const char *word);

/* The words that make another command read the same run. The caller frees it. */
char *same_input_words(const struct job *job);
