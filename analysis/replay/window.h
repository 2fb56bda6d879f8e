/* A long run is replayed in windows of steps, to bound the memory. */
#pragma once

#include "analysis/replay/cost_table.h"

/* A rank's last node on the device in a step. */
struct step_end {
    node_id node; /* or NO_NODE */
    int64_t time; /* as measured */
};

/* Steps in a row. With `has_warm_up`, the first only sets how far apart the ranks start. */
struct replay_window {
    const struct step_set *set;
    size_t rank_count, first, count;
    size_t first_judged; /* the place of its first judged step among all of those */
    bool has_warm_up;
    bool is_kept; /* its graph stays from one visit to the next */
    /* The rest is set while it is in use. */
    struct graph graph;
    struct rank_tasks *ranks; /* by rank index, like the next */
    struct cost_table *cost_tables;
    struct step_end *ends; /* by rank index and step */
};

typedef VEC(struct replay_window) window_vec;

/* Divides the judged steps into windows. */
window_vec replay_windows_plan(const struct step_set *set);

/* Calls `use` for each window with its graph built, on several threads. `use` must undo its edits.
 */
void replay_windows_visit(window_vec *windows,
                          void (*use)(void *context, struct replay_window *window), void *context);

/* Makes the rank's edit, which graph_undo takes back. */
void window_edit_rank(struct replay_window *window, int rank_index);

/* Takes back all changes, and forgets the edits. */
void window_undo(struct replay_window *window);

void replay_windows_free(window_vec *windows);

/* If the host only just keeps pace with its device, assumes that it waited, unrecorded, for as long
 * as the device did. */
void window_discount_host_waits(struct replay_window *window, int rank_index);
