#include "analysis/replay/graph.h"

#include <string.h>

#include "trace/event.h"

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
    if (graph->order)
        return;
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

ALWAYS_INLINE int64_t duration_in(const struct duration *duration, unsigned edited, int number)
{
    return edited >> number & 1 ? duration->edited : duration->measured;
}

#define FOR_EACH_CASE _Pragma("GCC unroll 4") for (int i = 0; i < GRAPH_CASES; i++)

ALWAYS_INLINE void run_node(const struct graph *graph, node_id id, unsigned edited,
                            case_times *times)
{
    const struct node *node = &graph->nodes.items[id];
    case_times ready;
    FOR_EACH_CASE
        ready[i] = INT64_MIN;
    for (uint32_t at = graph->first_incoming[id]; at < graph->first_incoming[id + 1]; at++) {
        const struct edge *edge = &graph->edges.items[graph->incoming[at]];
        if (edge->from != NO_NODE)
            FOR_EACH_CASE
                ready[i] =
                    max64(ready[i], times[edge->from][i] + duration_in(&edge->delay, edited, i));
    }
    FOR_EACH_CASE {
        int64_t time =
            ready[0] == INT64_MIN ? node->time : ready[i] + duration_in(&node->length, edited, i);
        times[id][i] = min64(max64(time, node->time - MAX_DURATION), node->time + MAX_DURATION);
    }
}

void graph_run(const struct graph *graph, const uint8_t *edited, case_times *times)
{
    for (const node_id *id = graph->order; id < graph->order + graph->nodes.count; id++) {
        unsigned cases = edited[graph->nodes.items[*id].rank_index];
        if (cases) /* most ranks are never edited, and get simpler code */
            run_node(graph, *id, cases, times);
        else
            run_node(graph, *id, 0, times);
    }
}

void graph_undo(struct graph *graph)
{
    for (; graph->changes.count; graph->changes.count--)
        *VEC_LAST(graph->changes).duration = VEC_LAST(graph->changes).before;
}

void graph_free(struct graph *graph)
{
    VEC_FREE(graph->nodes);
    VEC_FREE(graph->edges);
    VEC_FREE(graph->changes);
    free(graph->incoming);
    free(graph->first_incoming);
    free(graph->order);
}
