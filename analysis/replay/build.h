/* Infers what each of a rank's tasks waited for, and adds that to the job's graph. Run with no
 * edit, the graph gives back the measured times. docs/diagnosis.md has the rules. */
#pragma once

#include "analysis/replay/rank_tasks.h"

/* The moment that all members have arrived at a collective. */
struct arrival_node {
    node_id node;       /* 0 until it is added, since a rank's own nodes come first */
    int rank_index;     /* of the last */
    uint32_t next_edge; /* of those reserved for its members */
};

struct graph_builder {
    const struct alignment *alignment;
    struct graph *graph;
    struct arrival_node *arrivals; /* by what_if_collective_index */
};

struct graph_builder graph_builder_make(const struct alignment *alignment, struct graph *graph);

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
