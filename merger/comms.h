/* Works out which groups of different ranks are the same communicator. */
#pragma once

#include "merger/pairing.h"
#include "trace/load/job.h"

/* A communicator as the whole job knows it. */
struct communicator {
    const char *name;                 /* borrowed from a summary */
    VEC(struct member_calls) members; /* by rank index */
    bool inferred;                    /* the traces do not list its members */
    int64_t jitter;    /* if inferred: of its members' ends, smoothed over earlier siblings */
    bool guessed;      /* only timing suggests its members, and nothing confirms them */
    bool is_confirmed; /* known from kernels alone, but a process group has the same members */
    bool incomplete;   /* it has, or may have, members whose calls are not here */
    bool is_channel;   /* it holds the sends from one rank to another */
    bool is_local;     /* if a channel: its messages pass between two processes of one host */
    bool sender;       /* if a channel: the index of the member that sends */
    unsigned
        guess; /* if a channel: CALL_PEER_IS_GUESS and _DOUBTFUL, where all its calls have them */
};
typedef VEC(struct communicator) comm_vec;

static inline bool comm_is_by_kernels_alone(const struct communicator *comm)
{
    return comm->members.items->group->is_from_kernel_names;
}

/* A key that is equal on all members of the group, or NULL if the trace gives none. The caller
 * frees it. */
char *comm_key(const struct job *job, const struct group *group);

/* Every finished call ends up in exactly one communicator, which may have just one member.
 * `clock_slack` is UNKNOWN until the ranks are on one clock. */
void comms_find(struct job *job, int64_t clock_slack, comm_vec *comms);
void comms_free(comm_vec *comms);
