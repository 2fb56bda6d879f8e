/* A dependency graph of times. A node's time is the latest that its edges give, plus its length. */
#pragma once

#include "base/memory.h"
#include "base/numbers.h"

typedef uint32_t node_id;
#define NO_NODE UINT32_MAX
#define NO_EDGE UINT32_MAX

/* As measured, and as it is in the cases in which its rank is edited. */
struct duration {
    int64_t measured, edited;
};

struct node {
    int64_t time; /* as measured; a node with no edge keeps it */
    struct duration length;
    int rank_index;
};

struct edge {
    node_id from, to;
    struct duration delay;
};

struct change {
    struct duration *duration, before;
};

struct graph { /* all zeroes is empty */
    VEC(struct node) nodes;
    VEC(struct edge) edges;
    /* Set by graph_order. */
    uint32_t *incoming, *first_incoming; /* edges, node by node */
    node_id *order;
    VEC(struct change) changes; /* since the last node or edge was added */
};

static inline node_id graph_add_node(struct graph *graph, int rank_index, int64_t time,
                                     int64_t length)
{
    return (node_id)VEC_PUSH(graph->nodes, (struct node){time, {length, length}, rank_index});
}

static inline uint32_t graph_add_edge(struct graph *graph, node_id from, node_id to, int64_t delay)
{
    return (uint32_t)VEC_PUSH(graph->edges, (struct edge){from, to, {delay, delay}});
}

/* Call after the last edge. Clock errors can close a cycle, which then loses an edge. */
void graph_order(struct graph *graph);

/* Several cases are run at once, as most of the time goes to walking the graph. */
#define GRAPH_CASES 4
typedef int64_t case_times[GRAPH_CASES];

/* Fills in the times of each node. `edited` is by rank index, with a bit for each case. */
void graph_run(const struct graph *graph, const uint8_t *edited, case_times *times);

/* Call before changing a duration, if graph_undo is to restore it. */
static inline void graph_remember(struct graph *graph, struct duration *duration)
{
    VEC_PUSH(graph->changes, (struct change){duration, *duration});
}

void graph_undo(struct graph *graph);

void graph_free(struct graph *graph);
