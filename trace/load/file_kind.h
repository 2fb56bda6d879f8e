/* What a file is, by its name and its first bytes. The readers are asked. */
#pragma once

#include "trace/reader.h"

#define OPS_HEADING "ddptrace ops: "

/* The row of the first reader that claims it, or else the last row. */
int file_choose_reader(const char *path);

/* The first reader that lists the path's suffix, or NULL. */
const struct reader *file_reader_by_suffix(const char *path);

/* Whether any reader recognizes it, plain or gzip. None recognizes a merged trace. */
bool file_seems_a_trace(const char *path);

/* Whether it also shows that a job wrote it, through the collector or PyTorch. */
bool file_is_from_a_job(const char *path);

/* Whether it is the text that `ddptrace ops` writes. */
bool file_is_ops_result(const char *path);
