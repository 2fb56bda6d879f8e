#include "analysis/replay/graph.h"

/* With many ranks the order jumps about in memory, so a run fetches what it will need. */
#define LOOK_AHEAD ((size_t)24)

enum state {
    UNSEEN,
    OPEN,
    DONE
};

/* A node of the depth-first search, and the next edge that it will follow. */
struct open_node {
    node_id node;
    uint32_t edge;
};

static bool has_whole_edge(const struct graph *graph, node_id node)
{
    uint32_t at = graph->nodes.items[node].last_edge;
    while (at != NO_EDGE && graph->edges.items[at].from == CUT_EDGE)
        at = graph->edges.items[at].is_first ? NO_EDGE : at - 1;
    return at != NO_EDGE;
}

typedef VEC(struct open_node) node_path;

/* Adds the root to the order, after all that leads to it. */
static void order_from(struct graph *graph, node_id root, uint8_t *states, node_path *path)
{
    const struct node *nodes = graph->nodes.items;
    states[root] = OPEN;
    for (struct open_node at = {root, nodes[root].last_edge};;) {
        if (at.edge == NO_EDGE) {
            states[at.node] = DONE;
            if (has_whole_edge(graph, at.node))
                graph->order.items[graph->order.count++] = at.node;
            if (path->count == 0)
                return;
            at = path->items[--path->count];
            continue;
        }
        struct edge *edge = &graph->edges.items[at.edge];
        node_id from = edge->from;
        at.edge = edge->is_first ? NO_EDGE : at.edge - 1;
        if (states[from] == OPEN) {
            edge->from = CUT_EDGE;
        } else if (states[from] == UNSEEN) {
            if (!edge->is_first)
                __builtin_prefetch(&nodes[edge[-1].from]);
            VEC_PUSH(*path, at);
            states[from] = OPEN;
            at = (struct open_node){from, nodes[from].last_edge};
        }
    }
}

void graph_order(struct graph *graph)
{
    uint8_t *states = xcalloc(graph->nodes.count, 1);
    node_path path = {0};
    VEC_RESERVE(graph->order, graph->nodes.count);
    for (node_id root = 0; root < graph->nodes.count; root++)
        if (states[root] != DONE)
            order_from(graph, root, states, &path);
    VEC_FREE(path);
    free(states);
}

/* Only a damaged file's times can wrap. */
static int64_t add_wrapping(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

void graph_run(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    const struct edge *edges = graph->edges.items;
    const node_id *order = graph->order.items;
    for (size_t i = 0, count = graph->order.count; i < count; i++) {
        struct node *node = &nodes[order[i]];
        if (i + 2 * LOOK_AHEAD < count) {
            __builtin_prefetch(&nodes[order[i + 2 * LOOK_AHEAD]]);
            __builtin_prefetch(&edges[nodes[order[i + LOOK_AHEAD]].last_edge]);
        }
        int64_t ready = INT64_MIN;
        for (const struct edge *edge = &edges[node->last_edge];; edge--) {
            if (edge->from != CUT_EDGE)
                ready = max64(
                    ready, add_wrapping(nodes[edge->from].time, graph_unpack(graph, edge->delay)));
            if (edge->is_first)
                break;
        }
        node->time = add_wrapping(ready, graph_unpack(graph, node->length));
    }
}

void graph_undo(struct graph *graph, size_t kept)
{
    for (; graph->changes.count > kept; graph->changes.count--) {
        packed_duration *place = graph_place_of(graph, VEC_LAST(graph->changes).duration);
        graph->long_durations.count -= *place >= LONG_DURATION;
        *place = VEC_LAST(graph->changes).before;
    }
}

void graph_free(struct graph *graph)
{
    VEC_FREE(graph->nodes);
    VEC_FREE(graph->edges);
    VEC_FREE(graph->long_durations);
    VEC_FREE(graph->order);
    VEC_FREE(graph->changes);
}
