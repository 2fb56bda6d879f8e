/* A long run is replayed in pieces, to bound the memory. */
#pragma once

#include "analysis/replay/cost_table.h"

/* Periods in a row. The first may be there only to bring the ranks into their stride. */
struct replay_window {
    const struct step_set *set;
    size_t rank_count, first, count;
    bool has_warm_up;
    /* The rest is set while it is in use. */
    struct graph graph;
    struct rank_tasks *ranks; /* by rank index, like the next */
    struct cost_table *cost_tables;
    node_id *last_nodes;        /* by rank index and period: the device's last in it, or NO_NODE */
    struct duration *host_time; /* by rank index, in its usual period */
};

typedef VEC(struct replay_window) window_vec;

/* Cuts up the judged periods. */
window_vec windows_plan(const struct step_set *set);

/* Gives `use` each piece with its graph, several at once, and undoes its repairs. */
void windows_visit(window_vec *windows, void (*use)(void *context, struct replay_window *window),
                   void *context);

void windows_free(window_vec *windows);

/* If the host only just keeps pace, takes it that it was held up, unseen, for as long as the device
 * was. */
void window_discount_host_waits(struct replay_window *window, int rank_index);
