/* A reading that keeps its recent pieces, and makes summaries of its end as it goes on. */
#pragma once

#include "trace/ddpt/rank_reading.h"

struct kept_piece {
    struct rank_summary *series; /* and nothing else */
    int64_t end;                 /* of its last item */
    int64_t progress;            /* as `earlier_progress` would be without it */
};

struct recent_summary { /* it must not move */
    struct rank_reading reading;
    summary_vec own; /* one */
    struct piece_sink sink;
    VEC(struct kept_piece) pieces;
    bool is_bounded;     /* the oldest pieces go when there are very many calls */
    size_t calls, steps; /* in the pieces */
    int64_t start;       /* what ends before this has gone for that reason */
};

void recent_summary_begin(struct recent_summary *recent, const char *path,
                          const struct summary_needs *needs);

/* As rank_follower_snapshot. `path` is the part that is being read. */
void recent_summary_make(struct recent_summary *recent, int64_t since, const char *path,
                         enum process_liveness liveness, struct rank_summary *summary,
                         string_vec *warnings);

void recent_summary_forget(struct recent_summary *recent, int64_t time);
void recent_summary_free(struct recent_summary *recent);
