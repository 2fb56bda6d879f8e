/* Shortens a rank's own time to that of its peers, segment by segment. */
#pragma once

#include "analysis/replay/rank_tasks.h"

/* A program's expenses, added up. */
struct cost_table {
    const struct rank_tasks *tasks;
    int64_t (*totals)[COST_KIND_COUNT]; /* by segment */
    bool is_limited;
};

/* Puts the program's expenses in order. The caller frees `totals`. */
struct cost_table cost_table_make(const struct graph *graph, struct rank_tasks *tasks);

/* The host's own time in one of the program's periods. */
int64_t cost_table_host_time(const struct cost_table *table, size_t step);

/* Cuts the host's own time in a period down to `most`, as measured too. */
void cost_table_limit_host_time(struct cost_table *table, struct graph *graph, size_t step,
                                int64_t most);

/* Call after graph_undo. */
void cost_table_refresh(struct cost_table *table, const struct graph *graph);

/* What delays a rank's first period may lie before it. This lets it start when its peers do. */
void cost_table_align_start(struct graph *graph, const struct cost_table *cost_tables,
                            int rank_index, const int_vec *peers);

/* A peer in a period that can serve as a model. */
struct baseline {
    const struct cost_table *table;
    size_t step;
};
typedef VEC(struct baseline) baseline_vec;

/* With `by_segment` the models run the same program. With `in_any_case` the
 * measured times are changed too, as where they are known to be wrong. Returns the time that the
 * host saves. */
int64_t cost_table_shorten_step(struct graph *graph, const struct cost_table *table, size_t step,
                                const baseline_vec *baselines, bool by_segment, bool also_measured);
