/* What a file is, by its first bytes. */
#pragma once

#include "base/input.h"

#define MERGED_PROPERTY "ddptrace"
#define IS_MERGED "this is the output of ddptrace merge, not a rank's own file"
#define OPS_HEADING "ddptrace ops: "

/* A rank file or a profiler trace, plain or gzip; not a merged trace. */
bool file_seems_a_trace(const char *path);

/* Of those, one that shows that the collector or PyTorch itself wrote it. */
bool file_is_from_a_job(const char *path);

/* The text that ddptrace ops wrote. */
bool file_is_ops_result(const char *path);

/* Why an unread input cannot be a JSON trace, or NULL. */
const char *file_kind_excuse(struct input *input, const char *path);
