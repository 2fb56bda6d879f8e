/* A bar on standard error, if that is a terminal, for how much of the input has been read. */
#pragma once

#include "base/text.h"

struct progress {
    const char *verb; /* NULL when nothing is shown */
    int64_t total, read_before, started, drawn;
};

struct progress progress_start(const char *verb, int64_t total);
/* Cheap to call often: it limits how often it redraws. */
void progress_update(struct progress *progress);
/* Erases the bar. */
void progress_end(const struct progress *progress);

/* At most `columns` wide. The caller frees it. */
char *progress_line(const char *verb, int64_t done, int64_t total, int64_t elapsed, int columns);
