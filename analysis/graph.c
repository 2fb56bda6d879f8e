#include "analysis/graph.h"

#include <string.h>

#include "trace/event.h"

node_id graph_add_node(struct graph *graph, int slot, int64_t time, int64_t length)
{
    return (node_id)VEC_PUSH(graph->nodes, (struct node){time, {length, length}, slot});
}

uint32_t graph_add_edge(struct graph *graph, node_id from, node_id to, int64_t delay)
{
    return (uint32_t)VEC_PUSH(graph->edges, (struct edge){from, to, {delay, delay}});
}

static void index_edges(struct graph *graph)
{
    uint32_t *first = graph->first_incoming = xcalloc(graph->nodes.count + 1, sizeof(uint32_t));
    graph->incoming = xcalloc(graph->edges.count, sizeof(uint32_t));
    VEC_EACH (edge, graph->edges)
        first[edge->to]++;
    for (size_t node = 0; node < graph->nodes.count; node++)
        first[node + 1] += first[node];
    VEC_EACH (edge, graph->edges)
        graph->incoming[--first[edge->to]] = (uint32_t)(edge - graph->edges.items);
}

void graph_order(struct graph *graph)
{
    enum {
        UNSEEN,
        OPEN,
        DONE
    };
    size_t count = graph->nodes.count, done = 0;
    index_edges(graph);
    graph->order = xcalloc(count, sizeof(node_id));
    char *states = xcalloc(count, 1);
    uint32_t *next =
        memcpy(xcalloc(count, sizeof *next), graph->first_incoming, count * sizeof *next);
    VEC(node_id) path = {0};
    for (node_id root = 0; root < count; root++) {
        if (states[root] == UNSEEN)
            VEC_PUSH(path, root);
        while (path.count) {
            node_id node = VEC_LAST(path);
            states[node] = OPEN;
            if (next[node] == graph->first_incoming[node + 1]) {
                states[node] = DONE;
                graph->order[done++] = path.items[--path.count];
                continue;
            }
            struct edge *edge = &graph->edges.items[graph->incoming[next[node]++]];
            if (states[edge->from] == OPEN)
                edge->from = NO_NODE;
            else if (states[edge->from] == UNSEEN)
                VEC_PUSH(path, edge->from);
        }
    }
    VEC_FREE(path);
    free(states);
    free(next);
}

void graph_run(const struct graph *graph, const bool *repaired, int64_t *times)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        node_id id = graph->order[i];
        const struct node *node = &graph->nodes.items[id];
        bool is_repaired = repaired[node->slot];
        int64_t ready = INT64_MIN;
        for (uint32_t at = graph->first_incoming[id]; at < graph->first_incoming[id + 1]; at++) {
            const struct edge *edge = &graph->edges.items[graph->incoming[at]];
            if (edge->from != NO_NODE)
                ready = max64(ready, times[edge->from] + (is_repaired ? edge->delay.repaired
                                                                      : edge->delay.measured));
        }
        int64_t time = ready == INT64_MIN
                           ? node->time
                           : ready + (is_repaired ? node->length.repaired : node->length.measured);
        times[id] = min64(max64(time, node->time - MAX_DURATION), node->time + MAX_DURATION);
    }
}

void graph_free(struct graph *graph)
{
    VEC_FREE(graph->nodes);
    VEC_FREE(graph->edges);
    free(graph->incoming);
    free(graph->first_incoming);
    free(graph->order);
}
