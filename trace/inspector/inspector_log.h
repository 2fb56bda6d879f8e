/* The records of a file that NCCL's Inspector plugin wrote, by the GPU that they are of. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

struct inspector_comm {
    char id[20];     /* NCCL's hash of it, equal on all members */
    int index, size; /* the index is what the Inspector calls `rank` */
};

/* A collective, a send or a receive that has ended. Times are on the host's wall clock. */
struct inspector_record {
    int64_t number;   /* from 0 for each operation of a communicator; sends count with receives */
    int64_t bytes;    /* this rank's contribution, or UNKNOWN */
    int64_t duration; /* of its longest channel, by the GPU's timer */
    int64_t dumped;   /* when the plugin's thread wrote it */
    int64_t issued, end; /* UNKNOWN without event traces, until inspector_place_records */
    unsigned comm;
    int peer; /* an index, or -1 */
    enum collective_op op;
    unsigned flags; /* enum call_flag */
};

struct inspector_rank {
    char *host;
    int64_t pid;
    VEC(struct inspector_comm) comms;
    VEC(struct inspector_record) records; /* in the order of their dumps */
    bool is_damaged;                      /* some of its lines could not be read */
    bool may_omit_small;                  /* its Inspector is one that has a least size */
    bool lacks_comms; /* its process drives several GPUs, and some records may be any one's */
};
typedef VEC(struct inspector_rank) inspector_rank_vec;

/* Also true of its Prometheus metrics, so that reading can say what to set instead. */
bool inspector_log_begins(struct text head);

/* Fails if the file has no record. The caller frees the ranks in any case. */
bool inspector_log_read(const char *path, inspector_rank_vec *ranks, string_vec *warnings,
                        struct error *error);

void inspector_ranks_free(inspector_rank_vec *ranks);
