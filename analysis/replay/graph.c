#include "analysis/replay/graph.h"

/* With many ranks the order jumps about in memory, so a run fetches what it will need. */
#define LOOK_AHEAD ((size_t)24)

enum state {
    UNSEEN,
    OPEN,
    DONE
};

/* A node of the depth-first search, and the link to the next edge that it will follow. */
struct open_node {
    node_id node;
    uint32_t *link;
};

void graph_order(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    uint8_t *states = xcalloc(graph->nodes.count, 1);
    VEC(struct open_node) path = {0};
    VEC_RESERVE(graph->order, graph->nodes.count);
    for (node_id root = 0; root < graph->nodes.count; root++) {
        if (states[root] == DONE)
            continue;
        states[root] = OPEN;
        for (struct open_node at = {root, &nodes[root].last_edge};;) {
            struct edge *edge = *at.link == NO_EDGE ? NULL : &graph->edges.items[*at.link];
            if (!edge) {
                states[at.node] = DONE;
                if (nodes[at.node].last_edge != NO_EDGE)
                    graph->order.items[graph->order.count++] = at.node;
                if (path.count == 0)
                    break;
                at = path.items[--path.count];
            } else if (states[edge->from] == DONE) {
                at.link = &edge->previous;
            } else if (states[edge->from] == OPEN) {
                *at.link = edge->previous;
            } else {
                if (edge->previous != NO_EDGE)
                    __builtin_prefetch(&nodes[graph->edges.items[edge->previous].from]);
                VEC_PUSH(path, (struct open_node){at.node, &edge->previous});
                states[edge->from] = OPEN;
                at = (struct open_node){edge->from, &nodes[edge->from].last_edge};
            }
        }
    }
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
        for (uint32_t at = node->last_edge; at != NO_EDGE; at = edges[at].previous)
            ready = max64(ready, add_wrapping(nodes[edges[at].from].time,
                                              graph_unpack(graph, edges[at].delay)));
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
