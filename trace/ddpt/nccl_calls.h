/* Turns NCCL's operations, once they have their times, into calls and trace events. */
#pragma once

#include "trace/comm_kernels.h"
#include "trace/ddpt/nccl_open.h"

/* What is counted over all the pieces. All zeroes is empty. */
struct nccl_tally {
    size_t collectives, untimed, untimed_at_end, flushed, refused, in_graphs;
    bool has_replays; /* kernels of graphs were seen */
    struct nccl_routes routes;
    index_vec groups_in_graphs;
    struct kernel_histogram unexplained;
    struct comm_kernels others;
    struct nccl_op last_measured; /* for the summary's `unsampled_silence` */
    int64_t last_unsampled;       /* it lies past that one if a pause has followed it */
};

/* Adds those that were issued before `time` and are over, and takes them out of the join. */
void nccl_calls_add_before(struct rank_calls *calls, struct nccl_join *join,
                           struct nccl_tally *tally, int64_t time);

/* Adds all that the join holds, open calls too. */
void nccl_calls_add_rest(struct rank_calls *calls, const struct nccl_join *join,
                         struct nccl_tally *tally, string_vec *warnings);

/* Call after either, once the summary has the launches: adds the kernels that nothing explains.
 * With NULL for `warnings` they are counted on. */
void nccl_calls_add_others(struct nccl_tally *tally, string_vec *warnings);

struct nccl_tally nccl_tally_copy(const struct nccl_tally *tally);
void nccl_tally_free(struct nccl_tally *tally);
