/* Open calls for what NCCL does not number: sends, receives, and the replays of CUDA graphs. */
#pragma once

#include "trace/ddpt/nccl_join.h"
#include "trace/ddpt/rank_calls.h"

typedef VEC(struct open_call) open_call_vec;

struct open_call nccl_open_call(const struct nccl_op *op, const struct call *call);

/* The sends and receives of a rank so far, by communicator, peer and direction. */
struct nccl_routes { /* all zeroes is empty */
    struct names keys;
    VEC(struct nccl_route) list;
};

/* Call for each send and receive outside graphs, in order. Numbers them within their route. */
void nccl_routes_add(struct nccl_routes *routes, struct rank_summary *summary,
                     struct open_call call, bool is_open);

/* Adds the last of each route that is not open as an open call with PROGRESS_FINISHED. Those tell
 * the peers how far the rank has come, and merger/open_messages takes them out. */
void nccl_routes_finish(const struct nccl_routes *routes, struct rank_summary *summary);

struct nccl_routes nccl_routes_copy(const struct nccl_routes *routes);
void nccl_routes_free(struct nccl_routes *routes);

/* Gives each communicator in `in_graphs` a second group, for its replays. Its `last_order` and
 * open calls say where in a graph the rank stands, as those of any group do for its collectives.
 * `replay` has the calls of `join->stuck`. */
void nccl_replays_add(struct rank_calls *calls, const struct nccl_join *join,
                      const index_vec *in_graphs, const open_call_vec *replay);
