/* A rank's own time by segment and kind, and the means to shorten it to that of its peers. */
#pragma once

#include "analysis/replay/rank_tasks.h"

struct cost_table {
    const struct rank_tasks *tasks;
    int64_t (*totals)[COST_KIND_COUNT]; /* by segment */
    bool is_limited; /* by cost_table_limit_host_time, so the totals need a refresh */
};

/* Sorts the tasks' costs. The caller frees `totals`. */
struct cost_table cost_table_make(const struct graph *graph, struct rank_tasks *tasks);

/* The host's own time in a step. Here and below, steps count from the window's first. */
int64_t cost_table_host_time(const struct cost_table *table, size_t step);

/* Cuts the host's own time in a step down to `most`. This changes the measured durations too. */
void cost_table_limit_host_time(struct cost_table *table, struct graph *graph, size_t step,
                                int64_t most);

/* Call after graph_undo. */
void cost_table_refresh(struct cost_table *table, const struct graph *graph);

/* Lets the rank start when its peers do, since what delays its first step may lie before it. */
void cost_table_align_start(struct graph *graph, const struct cost_table *cost_tables,
                            int rank_index, const int_vec *peers);

/* A peer's step, whose times another rank's are cut down to. */
struct baseline {
    const struct cost_table *table;
    size_t step;
};
typedef VEC(struct baseline) baseline_vec;

/* Cuts each kind of cost down to the baselines' median. `by_segment` does so from call to call, if
 * some baseline makes the same calls. `also_measured` changes the measured durations too, for when
 * they are known to be wrong. Returns the time that the host saves. */
int64_t cost_table_shorten_step(struct graph *graph, const struct cost_table *table, size_t step,
                                const baseline_vec *baselines, bool by_segment, bool also_measured);
