/* Infers what each task of a program waited for, and enters that in the job's graph. Run with no
 * repair, the graph gives back the measured times. docs/diagnosis.md has the rules. */
#pragma once

#include "analysis/replay/rank_tasks.h"

struct wiring { /* set the first two; the rest starts as zeroes */
    const struct alignment *alignment;
    struct graph *graph;
    struct names collectives;
    VEC(node_id) meetings; /* by index in `collectives`: the moment that all have arrived */
};

/* First the calls' ends, then the host, then the device. */
void wire_calls(struct wiring *wiring, struct program *program);
void wire_host(struct graph *graph, struct program *program);
void wire_device(struct graph *graph, struct program *program);

void wiring_free(struct wiring *wiring);

/* wire_calls makes a call's two nodes in a row. */
static inline node_id start_node_of(const struct rank_task *call)
{
    return call->end_node - 1;
}
