/* One line of an Inspector's log, in format v4.0 to v4.4. */
#pragma once

#include "trace/inspector/inspector_log.h"

/* Up to v4.2 each record has its own. Later, a line of `dump_stats` has one for all that follow. */
struct inspector_header {
    struct inspector_comm comm;
    char host[256];
    int64_t pid, dumped;
    bool has_comm_name; /* which came with the ring, the sends and the least size */
};

struct inspector_line {
    bool has_header, has_record;
    bool is_timed_by_host;
    struct inspector_header header;
    struct inspector_record record; /* with the size as written, and without what its header says */
    int64_t announced;              /* by `dump_stats`: how many records follow; or UNKNOWN */
};

/* False if it is cut, or lacks a field, or has an impossible value. */
bool inspector_line_read(struct text text, struct inspector_line *line);
