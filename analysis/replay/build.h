/* Infers what each of a rank's tasks waited for, and adds that to the job's graph. Run with no
 * edit, the graph gives back the measured times. docs/diagnosis.md has the rules. */
#pragma once

#include "analysis/replay/rank_tasks.h"

struct graph_builder { /* set the first two; the rest starts as zeroes */
    const struct alignment *alignment;
    struct graph *graph;
    struct names collectives;
    VEC(node_id) arrival_nodes; /* by index in `collectives`: the moment that all have arrived */
};

/* Call these for each rank, in this order. */
void build_calls(struct graph_builder *builder, struct rank_tasks *tasks);
void build_host(struct graph *graph, struct rank_tasks *tasks);
void build_device(struct graph *graph, struct rank_tasks *tasks);

void graph_builder_free(struct graph_builder *builder);

/* build_calls makes a call's two nodes in a row. */
static inline node_id start_node_of(const struct rank_task *call)
{
    return call->end_node - 1;
}
