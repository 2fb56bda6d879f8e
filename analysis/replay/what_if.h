/* Shortens a rank's own time to that of its peers, segment by segment. */
#pragma once

#include "analysis/replay/rank_tasks.h"

/* A program's expenses, added up. */
struct ledger {
    const struct program *program;
    int64_t (*totals)[POOL_COUNT]; /* by segment */
    bool is_limited;
};

/* Puts the program's expenses in order. The caller frees `totals`. */
struct ledger ledger_make(const struct graph *graph, struct program *program);

/* The host's own time in one of the program's periods. */
int64_t ledger_host_time(const struct ledger *ledger, size_t step);

/* Cuts the host's own time in a period down to `most`, as measured too. */
void ledger_limit_host_time(struct ledger *ledger, struct graph *graph, size_t step, int64_t most);

/* Call after graph_undo. */
void ledger_refresh(struct ledger *ledger, const struct graph *graph);

/* What delays a rank's first period may lie before it. This lets it start when its peers do. */
void repair_start(struct graph *graph, const struct ledger *ledgers, int rank_index,
                  const int_vec *peers);

/* A peer in a period that can serve as a model. */
struct model {
    const struct ledger *ledger;
    size_t step;
};
typedef VEC(struct model) model_vec;

/* With `by_segment` the models run the same program. With `in_any_case` the
 * measured times are changed too, as where they are known to be wrong. Returns the time that the
 * host saves. */
int64_t repair_step(struct graph *graph, const struct ledger *ledger, size_t step,
                    const model_vec *models, bool by_segment, bool in_any_case);
