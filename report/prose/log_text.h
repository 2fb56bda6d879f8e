/* A hang as a job's log tells it, and what to set so that the next one tells more. */
#pragma once

#include "analysis/hang/hang.h"

/* Of a job that is not seen to have crashed. */
void log_text_write(FILE *out, const struct job *job, const struct hang *hang, size_t stack_groups);
