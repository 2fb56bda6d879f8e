/* A dependency graph of times. A node's time is the latest that its edges give, plus its length. */
#pragma once

#include "base/memory.h"
#include "base/numbers.h"

typedef uint32_t node_id;
#define NO_NODE UINT32_MAX
#define NO_EDGE UINT32_MAX
#define CUT_EDGE INT32_MAX

/* Names a node's length or an edge's delay. */
typedef uint32_t duration_id;
#define NO_DURATION UINT32_MAX

/* The graph takes most of an analysis's memory, and most durations are under a second. From
 * LONG_DURATION up, one of these is an index into `long_durations`. */
typedef int32_t packed_duration;
#define LONG_DURATION (1 << 30)

struct node {
    int64_t time; /* as measured, until graph_run; a node with no edge keeps it */
    packed_duration length;
    uint32_t last_edge; /* of those that lead to it */
};

struct edge {
    node_id from : 31;     /* or CUT_EDGE */
    unsigned is_first : 1; /* the edges to a node lie in a row */
    packed_duration delay;
};

struct change {
    duration_id duration;
    packed_duration before;
};

struct graph { /* all zeroes is empty */
    VEC(struct node) nodes;
    VEC(struct edge) edges;
    int64_vec long_durations;
    VEC(node_id) order;         /* of the nodes that have edges; set by graph_order */
    VEC(struct change) changes; /* that graph_undo can take back */
};

static inline packed_duration graph_pack(struct graph *graph, int64_t duration)
{
    return duration > -LONG_DURATION && duration < LONG_DURATION
               ? (packed_duration)duration
               : (packed_duration)(LONG_DURATION + VEC_PUSH(graph->long_durations, duration));
}

static inline int64_t graph_unpack(const struct graph *graph, packed_duration packed)
{
    return __builtin_expect(packed < LONG_DURATION, 1)
               ? packed
               : graph->long_durations.items[packed - LONG_DURATION];
}

static inline duration_id length_of(node_id node)
{
    return 2 * node + 1;
}

static inline node_id graph_add_node(struct graph *graph, int64_t time, int64_t length)
{
    packed_duration packed = graph_pack(graph, length);
    return (node_id)VEC_PUSH(graph->nodes, (struct node){time, packed, NO_EDGE});
}

/* Returns the first of `count` places for edges, which need not all be used. */
static inline uint32_t graph_reserve_edges(struct graph *graph, size_t count)
{
    VEC_RESERVE(graph->edges, graph->edges.count + count);
    graph->edges.count += count;
    return (uint32_t)(graph->edges.count - count);
}

/* Both return the edge's delay. It must come right after the last edge to that node. */
static inline duration_id graph_put_edge(struct graph *graph, uint32_t place, node_id from,
                                         node_id to, int64_t delay)
{
    uint32_t *last = &graph->nodes.items[to].last_edge;
    graph->edges.items[place] = (struct edge){from, *last == NO_EDGE, graph_pack(graph, delay)};
    *last = place;
    return 2 * place;
}

static inline duration_id graph_add_edge(struct graph *graph, node_id from, node_id to,
                                         int64_t delay)
{
    return graph_put_edge(graph, graph_reserve_edges(graph, 1), from, to, delay);
}

static inline packed_duration *graph_place_of(const struct graph *graph, duration_id id)
{
    return id % 2 ? &graph->nodes.items[id / 2].length : &graph->edges.items[id / 2].delay;
}

static inline int64_t graph_duration(const struct graph *graph, duration_id id)
{
    return graph_unpack(graph, *graph_place_of(graph, id));
}

static inline void graph_change(struct graph *graph, duration_id id, int64_t duration)
{
    packed_duration *place = graph_place_of(graph, id);
    VEC_PUSH(graph->changes, (struct change){id, *place});
    *place = graph_pack(graph, duration);
}

/* When it began, as measured. Only before graph_order. */
static inline int64_t graph_start_of(const struct graph *graph, duration_id id)
{
    return id % 2 ? graph->nodes.items[id / 2].time - max64(graph_duration(graph, id), 0)
                  : graph->nodes.items[graph->edges.items[id / 2].from].time;
}

/* Call once, after the last edge. Clock errors can close a cycle, which then loses an edge. */
void graph_order(struct graph *graph);

/* Sets the time of each node. */
void graph_run(struct graph *graph);

/* Takes back all but the first `kept` changes. */
void graph_undo(struct graph *graph, size_t kept);

void graph_free(struct graph *graph);
