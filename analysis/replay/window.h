/* A long run is replayed in pieces, to bound the memory. */
#pragma once

#include "analysis/replay/what_if.h"

/* Periods in a row. The first may be there only to bring the ranks into their stride. */
struct piece {
    const struct step_set *set;
    size_t rank_count, first, count;
    bool has_lead_in;
    /* The rest is set while it is in use. */
    struct graph graph;
    struct program *programs; /* by rank index, like the next */
    struct ledger *ledgers;
    node_id *last_nodes;     /* by rank index and period: the device's last in it, or NO_NODE */
    struct lapse *host_time; /* by rank index, in its usual period */
};

typedef VEC(struct piece) piece_vec;

/* Cuts up the judged periods. */
piece_vec pieces_plan(const struct step_set *set);

/* Gives `use` each piece with its graph, several at once, and undoes its repairs. */
void pieces_visit(piece_vec *pieces, void (*use)(void *context, struct piece *piece),
                  void *context);

void pieces_free(piece_vec *pieces);

/* If the host only just keeps pace, takes it that it was held up, unseen, for as long as the device
 * was. */
void piece_discount_waits(struct piece *piece, int rank_index);
