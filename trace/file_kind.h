/* What a file is, by its first bytes. */
#pragma once

#include "base/input.h"

#define MERGED_PROPERTY "ddptrace"
#define IS_MERGED "this is the output of ddptrace merge, not a rank's own file"

/* A rank file or a profiler trace, plain or gzip; not a merged trace. */
bool file_seems_a_trace(const char *path);

/* Why an unread input cannot be a JSON trace, or NULL. */
const char *file_kind_excuse(struct input *input, const char *path);
