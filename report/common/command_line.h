/* Commands for the user to copy. */
#pragma once

#include "trace/load/job.h"

/* The words that make another command read the same run. The caller frees it. */
char *same_input_words(const struct job *job);
