/* A rank's own time by segment and kind, and the means to change it. Steps count from the window's
 * first. */
#pragma once

#include "analysis/replay/rank_tasks.h"

struct cost_table {
    struct rank_tasks *tasks;
    struct cost *costs;                 /* by segment */
    uint32_t *first_costs;              /* by segment, and one more */
    int64_vec in_spans;                 /* see struct cost */
    int64_t (*totals)[COST_KIND_COUNT]; /* by segment */
    bool is_limited; /* by cost_table_limit_host_time, so the totals need a refresh */
};

struct segments {
    size_t first, end;
};

struct cost_table cost_table_make(const struct graph *graph, struct rank_tasks *tasks);
void cost_table_free(struct cost_table *table);

static inline struct segments cost_table_segments(const struct cost_table *table, size_t step)
{
    const size_t *firsts = table->tasks->first_segments.items;
    return (struct segments){firsts[step], firsts[step + 1]};
}

static inline int64_t cost_table_total(const struct cost_table *table, struct segments segments,
                                       enum cost_kind kind)
{
    int64_t total = 0;
    for (size_t segment = segments.first; segment < segments.end; segment++)
        total = min64(total + table->totals[segment][kind], MAX_DURATION);
    return total;
}

/* Whether two steps have the same calls in the same order, and so the same segments. */
bool cost_table_steps_are_alike(const struct cost_table *table, size_t step,
                                const struct cost_table *other, size_t other_step);

/* The kind that holds the time of Python and of launches. */
static inline enum cost_kind cost_table_host_kind(const struct cost_table *table)
{
    return table->tasks->has_launches ? COST_HOST : COST_DEVICE_GAPS;
}

/* That, with the loader and garbage collection. */
int64_t cost_table_host_time(const struct cost_table *table, size_t step);

/* The host's own time in its median step, as the graph has it now; 0 if it is not modelled. */
int64_t cost_table_usual_host_time(const struct cost_table *table, const struct graph *graph);

/* Changes one rank's durations. Set the first three, and free it with cost_editor_free. */
struct cost_editor {
    struct graph *graph;
    const struct cost_table *table;
    bool in_every_case; /* not only in those in which the rank is edited */
    int64_vec amounts;
};

/* The totals stay as they were measured. */
void cost_editor_scale(struct cost_editor *editor, struct segments segments, enum cost_kind kind,
                       double factor);
/* Cuts the sum down to `most`. Kernels and copies are scaled, since slow work is slow throughout.
 * A pause is in one place, so of the rest the longest are cut first. */
void cost_editor_limit(struct cost_editor *editor, struct segments segments, enum cost_kind kind,
                       int64_t most);
void cost_editor_free(struct cost_editor *editor);

/* Cuts the host's own time in a step down to `most`, in every case and in the totals. */
void cost_table_limit_host_time(struct cost_table *table, struct graph *graph, size_t step,
                                int64_t most);

/* Call after graph_undo. */
void cost_table_refresh(struct cost_table *table, const struct graph *graph);
