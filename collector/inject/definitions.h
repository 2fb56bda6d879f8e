/* Definitions that hold for the whole process. It may learn them before it is a rank, as when it
 * starts CUDA before it has a process group, so they are written again at each join. */
#pragma once

#include <stdint.h>

/* A definition with one field. */
void definitions_add(int kind, int64_t field, const char *text);

/* A sentence for the report's warnings. The same one is kept once. */
void definitions_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For the session: after a join, and in a forked child. */
void definitions_rewrite(void);
void definitions_after_fork(void);
