/* Works out which ranks' lanes belong to one communicator. */
#pragma once

#include "merger/pairing.h"
#include "trace/load/job.h"

/* A communicator as the whole job knows it. */
struct communicator {
    const char *name;                 /* borrowed from a summary */
    VEC(struct member_calls) members; /* by rank index */
    bool inferred;                    /* the traces do not list its members */
    int64_t jitter;    /* then: of its members' ends, smoothed over its earlier siblings */
    bool guessed;      /* only timing suggests its members, and nothing confirms them */
    bool is_confirmed; /* it is of kernels alone, and a process group has the same members */
    bool incomplete;   /* it has, or may have, members whose calls are not here */
    bool is_channel;   /* of sends from one rank to another */
    bool sender;       /* then, which of its two lanes has the sends */
};
typedef VEC(struct communicator) comm_vec;

static inline bool comm_is_by_kernels_alone(const struct communicator *comm)
{
    return comm->members.items->group->by_kernels_alone;
}

/* What all members have in common for this group, or NULL if the trace does not say. Free it. */
char *comm_key(const struct job *job, const struct group *group);

/* Every finished call ends up in exactly one communicator, which may have just one lane.
 * `clock_slack` is UNKNOWN until the ranks are on one clock. */
void comms_find(struct job *job, int64_t clock_slack, comm_vec *comms);
void comms_free(comm_vec *comms);
