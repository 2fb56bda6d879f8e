/* Moments that depend on each other. A node happens once all its edges allow, plus its length. */
#pragma once

#include "base/memory.h"
#include "base/numbers.h"

typedef uint32_t node_id;
#define NO_NODE UINT32_MAX

/* As it was measured, and as it would be if its rank behaved like its peers. */
struct lapse {
    int64_t measured, repaired;
};

struct node {
    int64_t time; /* as measured; a node with no edge keeps it */
    struct lapse length;
    int slot;
};

struct edge {
    node_id from, to;
    struct lapse delay;
};

struct graph { /* all zeroes is empty */
    VEC(struct node) nodes;
    VEC(struct edge) edges;
    /* Set by graph_order. */
    uint32_t *incoming, *first_incoming; /* edges, node by node */
    node_id *order;
};

node_id graph_add_node(struct graph *graph, int slot, int64_t time, int64_t length);
uint32_t graph_add_edge(struct graph *graph, node_id from, node_id to, int64_t delay);

/* Call once, after the last edge. Clock errors can close a cycle, which then loses an edge. */
void graph_order(struct graph *graph);

/* Fills in a time for each node. `repaired` is by slot. */
void graph_run(const struct graph *graph, const bool *repaired, int64_t *times);

void graph_free(struct graph *graph);
