/* Builds shell words for the commands that a report suggests. */
#pragma once

#include "trace/load/job.h"

/* The arguments that make another command read the same run. The caller frees it. */
char *command_line_inputs(const struct job *job);
