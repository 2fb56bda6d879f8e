/* A crash in plain words. */
#pragma once

#include <stdio.h>

#include "analysis/hang/hang.h"

/* One sentence to a line. The hang tells who was left waiting. */
void crash_text_write(FILE *out, const struct job *job, const struct crash *crash,
                      const struct hang *hang, bool with_whole_stack);
