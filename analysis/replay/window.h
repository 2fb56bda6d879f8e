/* A long run is replayed in windows of steps, to bound the memory. */
#pragma once

#include "analysis/replay/cost_table.h"

/* Steps in a row. With `has_warm_up`, the first only sets how far apart the ranks start. */
struct replay_window {
    const struct step_set *set;
    size_t rank_count, first, count;
    bool has_warm_up;
    /* The rest is set while it is in use. */
    struct graph graph;
    struct rank_tasks *ranks; /* by rank index, like the next */
    struct cost_table *cost_tables;
    node_id *last_nodes; /* by rank index and step: the device's last in it, or NO_NODE */
};

typedef VEC(struct replay_window) window_vec;

/* Divides the judged steps into windows. */
window_vec windows_plan(const struct step_set *set);

/* Calls `use` for each window with its graph built, on several threads. `use` must undo its edits.
 */
void windows_visit(window_vec *windows, void (*use)(void *context, struct replay_window *window),
                   void *context);

void window_undo(struct replay_window *window);

void windows_free(window_vec *windows);

/* If the host only just keeps pace with its device, assumes that it waited, unrecorded, for as long
 * as the device did. */
void window_discount_host_waits(struct replay_window *window, int rank_index);
