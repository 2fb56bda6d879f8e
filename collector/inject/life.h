/* Records how a rank joins others and how it fails, also before it has a ring. */
#pragma once

#include <stdbool.h>

#include "trace/format/rank_format_life.h"

struct setup_details {
    enum setup_kind kind;
    uint64_t key;
    int size;           /* 0 if unknown */
    const int *members; /* ranks of the job; NULL if they are all, or unknown */
};

/* Returns what life_setup_end needs. */
int64_t life_setup_begin(const struct setup_details *setup);
void life_setup_end(int64_t call, bool failed);

/* As life_setup_begin, for SETUP_JOIN. `rank` is -1 if only the launcher knows it. */
int64_t life_join_begin(const char *function, int rank, int world_size);

/* `text` is as in RECORD_EXCEPTION. */
void life_exception(const char *text, size_t length);
